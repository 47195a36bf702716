package witness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	// unnamedKey names the key of a log whose id is missing, or cannot name a key.
	unnamedKey = "unnamed"
	// defaultTenant is what agent-custody's tools call a log whose URL names no tenant.
	defaultTenant = "default"
	// maxTreeHeadBytes bounds what is stored for each kept size.
	maxTreeHeadBytes = 16 << 10
)

var notInTenant = regexp.MustCompile(`[^A-Za-z0-9_.-]`)

// polledHead is a log's answer, whose signatures are not checked yet.
type polledHead struct {
	checkpoint.Head
	answer wire.Head
	// note is set if the answer has a checkpoint.
	note *signedNote
}

func parsePolled(answer wire.Head) (polledHead, error) {
	h := polledHead{answer: answer}
	if answer.Checkpoint != "" || !h.hasTreeHead() {
		n, err := parseNote(answer.Checkpoint)
		if err != nil {
			return h, err
		}
		h.note, h.Head = &n, checkpoint.Head{LogID: n.origin, Tree: n.tree}
	}
	if !h.hasTreeHead() {
		return h, nil
	}
	encoded, err := json.Marshal(answer.TreeHead)
	if err != nil || len(encoded) > maxTreeHeadBytes {
		return h, fmt.Errorf("the tree head has more than %d bytes", maxTreeHeadBytes)
	}
	if h.Head, err = answer.TreeHead.UnverifiedHead(); err != nil {
		return h, err
	}
	if h.Superseded || strings.Contains(h.LogID, "\n") || (h.note != nil && h.note.origin != h.LogID) {
		return h, errors.New("the answer is not the newest head of one log")
	}
	return h, nil
}

func (h polledHead) hasTreeHead() bool { return h.answer.TreeHead.Payload != "" }

// open verifies both forms of a polled head.
func (s *state) open(h polledHead) (shown verifiedHead, err error) {
	if h.LogID != s.Origin {
		return shown, fmt.Errorf("%w: the head is of log %.300q, where %q answered before", errUntrusted, h.LogID, s.Origin)
	}
	if h.note != nil {
		if shown, err = s.openNote(*h.note); err != nil || !h.hasTreeHead() {
			return shown, err
		}
	}
	_, signer, err := h.answer.TreeHead.OpenHead(s.currentKeys()...)
	if err != nil {
		return shown, fmt.Errorf("%w: %w", errUntrusted, err)
	}
	if h.note != nil && h.note.tree != h.Tree {
		refusal := fmt.Errorf("%w: the tree head is for %v, but its checkpoint for %v", errInconsistent, h.Tree, h.note.tree)
		if h.note.tree.Size != h.Tree.Size {
			return shown, refusal
		}
		other := head{Tree: h.Tree}
		other.TreeHead = h.answer.TreeHead
		return shown, forkOf(shown.head, other, nil, refusal)
	}
	shown.Tree, shown.TreeHead = h.Tree, h.answer.TreeHead
	shown.signers = append(shown.signers, slices.IndexFunc(s.Keys, func(k trustedKey) bool { return k.VKey.ed25519 == signer }))
	return shown, nil
}

// identify returns the log that signed h, which from then on is the only one that may answer at this URL.
func (p *poller) identify(ctx context.Context, h polledHead) (log *knownLog, err error) {
	log = p.log.Load()
	bound := log != nil
	if !bound && h.LogID != "" {
		// A URL can never add a key to a known log, or one log could take over another.
		log = p.logs.find(originHash(h.LogID))
	}
	if log == nil {
		if log, err = p.learn(ctx, h); err != nil {
			return nil, err
		}
	}
	_, err = log.state.Load().open(h)
	// With two keys in use, heads still verify after one has handed over to the other, so look now and then.
	overdue := len(log.state.Load().currentKeys()) > 1 && time.Since(p.keysRead) > refreshInterval
	if h.hasTreeHead() && (errors.Is(err, errUntrusted) || overdue) {
		p.followPublished(ctx, log)
		_, err = log.state.Load().open(h)
	}
	if bound && errors.Is(err, errUntrusted) {
		c := &conflict{refusal: err, kind: kindOtherSigner, reason: err.Error(), known: log.state.Load().Tip}
		c.shown.TreeHead, c.shown.Checkpoint = h.answer.TreeHead, h.answer.Checkpoint
		return log, c
	}
	if !bound && err == nil {
		err = p.bind(log)
	}
	return log, err
}

// learn trusts the key that signed the first head from this URL, and none that is listed beside it.
func (p *poller) learn(ctx context.Context, h polledHead) (*knownLog, error) {
	if !h.hasTreeHead() {
		return nil, fmt.Errorf("log %.300q publishes no key: add its verifier key to the witness", h.LogID)
	}
	var candidates []checkpoint.PublicKey
	if serverurl.Authentic(p.server.Base) {
		document, err := p.server.KeyDocument(ctx, wire.KeyDocumentPath)
		if err != nil && (h.LogID != "" || !remote.NotServed(err)) {
			return nil, fmt.Errorf("fetching the log's key: %w", err)
		}
		for _, key := range document.Keys {
			candidates = append(candidates, key.PublicKey)
		}
	}
	if h.LogID == "" { // no verifier key can name such a log, so one of any name will do
		for _, log := range p.logs.all() {
			candidates = append(candidates, log.state.Load().currentKeys()...)
		}
	}
	_, signer, err := h.answer.TreeHead.OpenHead(candidates...)
	if err != nil && !serverurl.Authentic(p.server.Base) {
		return nil, errors.New("a key is not learnt over plain HTTP, where anyone on the way could swap it: use HTTPS, or add the log's verifier key to the witness")
	}
	if err != nil {
		return nil, fmt.Errorf("the log's head is not signed by a key that it publishes: %w", err)
	}
	name := h.LogID
	if checkpoint.CheckLogID(name) != nil {
		name = unnamedKey
	}
	key, err := parseVerifierKey(signer.VerifierKey(name))
	if err != nil {
		return nil, err
	}
	// Until it is bound, a URL could otherwise make up a new log for each poll.
	if _, err := newState(h.LogID, key).open(h); err != nil {
		return nil, err
	}
	return p.create(h.LogID, key)
}

// followPublished needs no authentic URL: a trusted key must have signed each handover.
// When it fails, the head that called for it is refused.
func (p *poller) followPublished(ctx context.Context, log *knownLog) {
	p.keysRead = time.Now()
	document, err := p.server.KeyDocument(ctx, wire.KeyDocumentPath)
	if err != nil {
		return
	}
	if chain, err := trust.OpenHandovers(document.Handovers); err == nil {
		_ = p.follow(log, chain) // a conflict has raised its alarm
	}
}

// bind ties the URL to log, and gives the log a directory on the witness host.
func (p *poller) bind(log *knownLog) error {
	p.logs.adding.Lock()
	defer p.logs.adding.Unlock()
	_, err := p.update(log, func(s *state) (change, error) {
		next := s.clone()
		next.URLs = append(next.URLs, p.server.Base.String())
		for _, name := range []string{cmp.Or(p.server.Tenant(), defaultTenant), notInTenant.ReplaceAllString(s.Origin, "_")} {
			// A name like a hash could hide another log's directory, and one of dots cannot be asked for.
			if _, notHash := checkpoint.ParseHash(name); notHash != nil && name != "." && name != ".." && p.logs.inDirectory(name) == nil {
				next.Tenant = cmp.Or(next.Tenant, name)
			}
		}
		return change{next: next}, nil
	})
	if err == nil {
		p.logs.index(log)
		p.log.Store(log)
	}
	return err
}

// unbind lets another log answer at a URL. The first log's state stays.
func (w *Witness) unbind(log *knownLog, address string) error {
	_, err := w.update(log, func(s *state) (change, error) {
		next := s.clone()
		next.URLs = slices.DeleteFunc(slices.Clone(s.URLs), func(bound string) bool { return bound == address })
		return change{next: next}, nil
	})
	return err
}
