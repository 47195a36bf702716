package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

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

// connectFor is connect for something that agent-custody's own log lacks.
func (c *Client) connectFor(ctx context.Context, feature string) (*session, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return s, s.needs(feature)
}

func (s *session) needs(feature string) error {
	if s.minimal {
		return remedy.Reword(errors.ErrUnsupported, "the log at %s speaks only agent-custody's protocol, which has no %s", s.server.Base, feature)
	}
	return nil
}

func (c *Client) firstContact(ctx context.Context) (*session, error) {
	expected, err := c.expectedLog()
	if err != nil {
		return nil, err
	}
	if len(c.config.Keys) == 0 && c.config.Pin == "" && expected == nil && !serverurl.Authentic(c.server.Base) {
		return nil, errPlainHTTP(c.server, remedy.NameLogKey)
	}
	answer, err := remote.Ask[wire.Head](ctx, c.server, headRequest)
	if err != nil {
		return nil, err
	}
	if answer.TreeHead.Payload == "" {
		return nil, fmt.Errorf("%s sent no tree head, so it is not a log: check the URL", c.server.Base)
	}
	// Even a pinned key is looked up: its heads do not show that it was retired.
	document, err := c.server.KeyDocument(ctx, wire.KeyDocumentPath)
	if err != nil && (!remote.NotServed(err) || c.learnsKey(expected)) {
		return nil, fmt.Errorf("fetching the log's keys: %w", err)
	}
	s, err := c.identify(answer.TreeHead, document, expected)
	if err != nil {
		return nil, err
	}
	if document.Copy && !c.config.AcceptCopy {
		return nil, fmt.Errorf("%s serves a copy of a log, from which receipts can only be verified and packed: give the log's own URL", c.server.Base)
	} else if document.Copy {
		s.copy = new(copyState)
	}
	return s.begin(ctx, answer, expected)
}

func errPlainHTTP(server remote.Server, otherwise remedy.Remedy) error {
	return fmt.Errorf("a key is not learnt over plain HTTP, where anyone on the way could swap it: use HTTPS for %s, or %w", server.Base, otherwise)
}

// begin holds the log's first answer to all that is remembered.
func (s *session) begin(ctx context.Context, answer wire.Head, expected *logstate.Log) (*session, error) {
	c, trusted := s.client, s.identity
	s.minimal = answer.Checkpoint == "" && len(trusted.Handovers) == 0
	s, head, err := s.catchUp(ctx, answer)
	if err != nil {
		return nil, c.explainOtherLog(err, trusted)
	}
	_ = s.markShown(ctx) // before any check can fail. Remember tries again, and reports it
	seen, _, err := s.recall()
	if err == nil {
		s, err = s.startHistory(ctx, head, slices.DeleteFunc(slices.Clone(seen), func(other checkpoint.SignedHead) bool { return s.passOver(other, head) }))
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
		answer, err := s.askHead(ctx)
		if err == nil {
			s, head, err = s.catchUp(ctx, answer)
		}
		if err != nil {
			return nil, err
		}
	}
	s.seen, s.prover = newSeenHeads(known), &remote.Prover{Server: s.server}
	if !s.minimal {
		s.tiles = tiles.NewReader(s.server.Tile).WithSpans(s.server.Spans)
		s.prover.Tiles = s.tiles
	}
	if err := s.checkHandovers(ctx, known, head); err != nil {
		return nil, err
	}
	if err := s.recordCurrent(ctx, head, known, nil); err != nil {
		return nil, err
	}
	return s, s.checkRemembered(ctx, slices.DeleteFunc(slices.Clone(seen), func(other checkpoint.SignedHead) bool {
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
			return nil, trust.Failedf("the log's head: %w", err)
		}
		keys = []checkpoint.PublicKey{signer} // no key is trusted for being listed beside it
	}
	under := func(logID string) (*session, error) {
		return (&session{server: c.server, client: c, identity: trust.Identity{LogID: logID, Keys: keys, Source: source}}).follow(document)
	}
	if c.config.LogID != "" {
		return under(c.config.LogID)
	}
	if expected != nil {
		if s, err := under(expected.LogID); err != nil || slices.Contains(s.identity.Keys, expected.Key) {
			return s, err
		}
	}
	claimed, _ := head.UnverifiedHead() // it is opened next
	return under(claimed.LogID)
}

// learnsKey reports whether only the log's key document can supply its key.
func (c *Client) learnsKey(expected *logstate.Log) bool {
	return len(c.config.Keys) == 0 && (expected == nil || (c.config.Pin != "" && c.config.Pin != expected.Key.ID()))
}

func (c *Client) candidateKeys(document wire.KeyDocument, expected *logstate.Log) (keys []checkpoint.PublicKey, source KeySource, err error) {
	switch {
	case len(c.config.Keys) > 0:
		keys, source = c.config.Keys, KeyPinned
	case !c.learnsKey(expected):
		keys, source = []checkpoint.PublicKey{expected.Key}, KeyRemembered
	case len(document.Keys) == 0:
		return nil, "", fmt.Errorf("%s publishes no key: %w", c.server.Base, remedy.NameLogKeyItself)
	default:
		source = KeyFirstSeen
		if keys, err = document.PublicKeys(); err != nil {
			return nil, "", trust.Failedf("the log's key document: %w", err)
		}
	}
	if c.config.Pin == "" {
		return keys, source, nil
	}
	pinned, err := c.config.expected().Pinned(keys)
	return []checkpoint.PublicKey{pinned}, KeyPinned, err
}

// explainOtherLog says what it means that the log is not the expected one.
func (c *Client) explainOtherLog(err error, expected trust.Identity) error {
	otherKey := errors.Is(err, checkpoint.ErrUnknownSigner)
	switch {
	case otherKey && expected.Source == KeyRemembered:
		return fmt.Errorf("%s now signs with another key than the remembered %s (%w). Someone may be posing as the log. "+
			"If its operator confirms the change, run `logctl forget %[1]s`", c.server.Base, trust.KeyName(expected.Keys[0]), err)
	case otherKey && expected.Source == KeyPinned:
		return fmt.Errorf("%s does not sign with the key that was given, %s (%w), so it is not that log",
			c.server.Base, trust.KeyName(expected.Keys[0]), err)
	case errors.Is(err, ErrOtherLog) && c.config.LogID == "":
		return fmt.Errorf("%s is no longer the log that is remembered (%w). If its operator confirms the change, run `logctl forget %[1]s`",
			c.server.Base, err)
	}
	return err
}
