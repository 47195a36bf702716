package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// Identity returns the id and the keys that the client now trusts for the log.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return Identity{}, err
	}
	identity := s.identity
	identity.Keys, identity.Handovers = slices.Clone(identity.Keys), slices.Clone(identity.Handovers)
	return identity, nil
}

// connect makes first contact, once. A failure is tried again by the next call.
func (c *Client) connect(ctx context.Context) (*session, error) {
	if s := c.session.Load(); s != nil {
		return s, nil
	}
	select {
	case c.connecting <- struct{}{}:
		defer func() { <-c.connecting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s := c.session.Load(); s != nil {
		return s, nil
	}
	s, err := c.firstContact(ctx)
	if err == nil {
		c.session.Store(s)
	}
	return s, err
}

func (c *Client) firstContact(ctx context.Context) (*session, error) {
	expected, err := c.expectedLog()
	if err != nil {
		return nil, err
	}
	if len(c.config.Keys) == 0 && c.config.Pin == "" && expected == nil && !serverurl.Authentic(c.server.base) {
		return nil, fmt.Errorf("a key is not learnt over plain HTTP, where anyone on the way could swap it: "+
			"use HTTPS for %s, or give the log's key or key id (--log-key, --pin)", c.server.base)
	}
	answer, err := ask[wire.Head](ctx, c.server, request{route: "head"})
	if err != nil {
		return nil, err
	}
	if answer.TreeHead.Payload == "" {
		return nil, fmt.Errorf("%s sent no tree head, so it is not a log: check the URL", c.server.base)
	}
	// Even a pinned key is looked up: its heads do not show that it was retired.
	document, err := c.server.keyDocument(ctx)
	if err != nil && (!notServed(err) || c.learnsKey(expected)) {
		return nil, fmt.Errorf("fetching the log's keys: %w", err)
	}
	s, err := c.identify(answer.TreeHead, document, expected)
	if err != nil {
		return nil, err
	}
	return s.begin(ctx, answer, expected)
}

// begin holds the log's first answer to all that is remembered.
func (s *session) begin(ctx context.Context, answer wire.Head, expected *logstate.Log) (*session, error) {
	c, trusted := s.client, s.identity
	s.tiles, _ = lru.New[tlog.Tile, []byte](cachedTiles) // fails only for a size below 1
	s.minimal = answer.Checkpoint == "" && len(trusted.Handovers) == 0
	s, head, err := s.catchUp(ctx, answer)
	if err != nil {
		return nil, c.explainStranger(err, trusted)
	}
	_ = s.markShown(ctx) // before any check can fail. Remember tries again, and reports it
	seen, _, err := s.recall()
	if err == nil {
		s, err = s.startHistory(ctx, head, seen)
	}
	if err != nil {
		return nil, err
	}
	// Keep what was learnt at once.
	learnt := trusted.Source == KeyFirstSeen || c.config.LogID == ""
	if (expected == nil && learnt) || (expected != nil && len(seen) == 0) {
		return s, s.remember(ctx)
	}
	if len(s.identity.Handovers) == 0 {
		return s, nil
	}
	return s, explainUnwritable(s.keepKeys(ctx))
}

// startHistory joins the log's current head to the remembered ones.
func (s *session) startHistory(ctx context.Context, head checkpoint.SignedHead, seen []checkpoint.SignedHead) (*session, error) {
	known := head
	if len(seen) > 0 {
		known = slices.MaxFunc(seen, func(a, b checkpoint.SignedHead) int { return cmp.Compare(a.Tree.Size, b.Tree.Size) })
	}
	// A log that has signed checkpoints cannot escape questions by posing as a minimal one.
	posing := s.minimal && known.Checkpoint != ""
	// Another process may have remembered a larger head since this one was sent.
	if posing || known.Tree.Size > head.Tree.Size {
		s.minimal = s.minimal && !posing
		answer, err := ask[wire.Head](ctx, s.server, request{route: "head"})
		if err == nil {
			s, head, err = s.catchUp(ctx, answer)
		}
		if err != nil {
			return nil, err
		}
	}
	s.history = newHistory(known)
	if err := s.checkHandovers(ctx, known, head); err != nil {
		return nil, err
	}
	if err := s.admitCurrent(ctx, head, known, nil); err != nil {
		return nil, err
	}
	return s, s.admitSeen(ctx, slices.DeleteFunc(slices.Clone(seen), func(other checkpoint.SignedHead) bool {
		return other.TreeHead.Payload == known.TreeHead.Payload
	}))
}

// identify settles whom to trust: what the caller gave, else what is
// remembered, else what the log says of itself now.
func (c *Client) identify(head checkpoint.Envelope, document wire.KeyDocument, expected *logstate.Log) (*session, error) {
	keys, source, err := c.candidateKeys(document, expected)
	if err != nil {
		return nil, err
	}
	if source == KeyFirstSeen {
		_, signer, err := head.OpenHead(keys...)
		if err != nil {
			return nil, failedf("the log's head: %w", err)
		}
		keys = []checkpoint.PublicKey{signer} // no key is trusted for being listed beside it
	}
	trust := func(logID string) (*session, error) {
		return (&session{server: c.server, client: c, identity: Identity{LogID: logID, Keys: keys, Source: source}}).follow(document)
	}
	if c.config.LogID != "" {
		return trust(c.config.LogID)
	}
	if expected != nil {
		if s, err := trust(expected.LogID); err != nil || slices.Contains(s.identity.Keys, expected.Key) {
			return s, err
		}
	}
	claimed, _ := head.UnverifiedHead() // it is opened next
	return trust(claimed.LogID)
}

// learnsKey reports whether only the log's key document can supply its key.
func (c *Client) learnsKey(expected *logstate.Log) bool {
	return len(c.config.Keys) == 0 && (expected == nil || (c.config.Pin != "" && c.config.Pin != expected.Key.ID()))
}

func (c *Client) candidateKeys(document wire.KeyDocument, expected *logstate.Log) (keys []checkpoint.PublicKey, source KeySource, err error) {
	pin := c.config.Pin
	switch {
	case len(c.config.Keys) > 0:
		keys, source = c.config.Keys, KeyPinned
	case !c.learnsKey(expected):
		keys, source = []checkpoint.PublicKey{expected.Key}, KeyRemembered
	default:
		source = KeyFirstSeen
		if keys, err = c.server.publishedKeys(document); err != nil {
			return nil, "", err
		}
	}
	if pin == "" {
		return keys, source, nil
	}
	at := slices.IndexFunc(keys, func(key checkpoint.PublicKey) bool { return key.ID() == pin })
	if at < 0 {
		return nil, "", failedf("%w the pin %s: the log's key is %s, so this is not the log that was pinned",
			checkpoint.ErrUnknownSigner, printable.Short(pin), printable.Short(keys[0].ID()))
	}
	return keys[at : at+1], KeyPinned, nil
}

// explainStranger says what it means that the log is not the expected one.
func (c *Client) explainStranger(err error, expected Identity) error {
	otherKey := errors.Is(err, checkpoint.ErrUnknownSigner)
	switch {
	case otherKey && expected.Source == KeyRemembered:
		return fmt.Errorf("%s now signs with another key than the remembered %s (%w). Someone may be posing as the log. "+
			"If its operator confirms the change, run `logctl forget %[1]s`", c.server.base, printable.Short(expected.Keys[0].ID()), err)
	case otherKey && expected.Source == KeyPinned:
		return fmt.Errorf("%s does not sign with the key that was given, %s (%w), so it is not that log",
			c.server.base, printable.Short(expected.Keys[0].ID()), err)
	case errors.Is(err, ErrOtherLog) && c.config.LogID == "":
		return fmt.Errorf("%s is no longer the log that is remembered (%w). If its operator confirms the change, run `logctl forget %[1]s`",
			c.server.base, err)
	}
	return err
}

// keyDocument reads the one under the log's URL, or else at the origin's root,
// the only place where agent-custody's log has it. A cached one may lack a handover.
func (s *server) keyDocument(ctx context.Context) (wire.KeyDocument, error) {
	document, err := ask[wire.KeyDocument](ctx, s, request{route: "." + wire.KeyDocumentPath, uncached: true})
	// A passing failure is no reason to take the keys of whatever lives at the root.
	if len(document.Keys) == 0 && s.base.Path != "/" && (err == nil || notServed(err)) {
		document, err = ask[wire.KeyDocument](ctx, s, request{route: wire.KeyDocumentPath, uncached: true})
	}
	return document, err
}

func (s *server) publishedKeys(document wire.KeyDocument) ([]checkpoint.PublicKey, error) {
	if len(document.Keys) == 0 {
		return nil, fmt.Errorf("%s publishes no key: give it with --log-key", s.base)
	}
	keys := make([]checkpoint.PublicKey, len(document.Keys))
	for i, published := range document.Keys {
		if keys[i] = published.PublicKey; keys[i].ID() != published.KeyID {
			return nil, failedf("the log publishes key %s under another key id", printable.Short(keys[i].ID()))
		}
	}
	return keys, nil
}
