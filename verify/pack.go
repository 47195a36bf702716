package verify

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/files/pack"
)

const (
	checkPackTree   = "pack holds the log's whole tree"
	checkPackHeads  = "pack's heads are the log's"
	checkPackRecent = "pack is recent enough"
)

// packed is a pack that stands in for its log: the client's requests are answered from it.
type packed struct {
	*pack.Archive
	file *os.File

	// dates and moment are known once the log's side of the pack has passed.
	dates  timeline
	moment Moment
	// live is nil unless the log itself was named too.
	live *namedLog
	// liveSize is that log's size.
	liveSize uint64
	// underReview says that the pack's maker is being checked, as in a pull request.
	underReview bool
	// known is the log's identity with the handovers that came after the pack, if any are known.
	known client.Identity
	// doubts are noted on every receipt.
	doubts []string
}

func isPack(paths []string) bool { return len(paths) == 1 && pack.Is(paths[0]) }

// openPack returns nil unless paths is one pack.
func openPack(paths []string) (*packed, error) {
	if !isPack(paths) {
		return nil, nil
	}
	file, err := os.Open(paths[0])
	if err != nil {
		return nil, err
	}
	p := &packed{file: file}
	info, err := file.Stat()
	if err == nil {
		p.Archive, err = pack.Read(file, info.Size())
	}
	if err != nil {
		_ = file.Close() // it was only read
		return nil, fmt.Errorf("%s: %w", paths[0], err)
	}
	return p, nil
}

func (p *packed) files() iter.Seq[intake.File] {
	return func(yield func(intake.File) bool) {
		for _, file := range p.Files {
			if !yield(intake.Streamed(p.file.Name()+"/"+file.Name, file.Size, file.Open)) {
				return
			}
		}
	}
}

func (c Config) validateForPack() error {
	switch {
	case c.ProofsDir != "" || len(c.WitnessURLs) > 0:
		return errors.New("a pack brings its own proofs and cosignatures: leave out --proofs and --witness-url")
	case c.Log.URL == "" && c.Log.Pin == "" && len(c.Log.Keys) == 0 && (c.Policy == nil || len(c.Policy.Logs) == 0):
		return errors.New("a pack shows nothing without the log's key, and no key inside it is trusted: give --log-key, --pin, " +
			"or a --policy with a log line. Get it from the log's operator, not from whoever made the pack")
	}
	// The rest is as for a log that can be asked.
	c.Log.URL = pack.URL
	return c.validate()
}

// nameLog returns the log that the pack stands in for, with a fault unless its side of the pack holds.
func (p *packed) nameLog(ctx context.Context, config Config) (l *namedLog, err error) {
	given := config.Log
	config.Log = client.Config{URL: pack.URL, LogID: given.LogID, Keys: given.Keys, Pin: given.Pin, Attempts: 1, Transport: p.Archive}
	if given.URL != "" {
		if p.live, err = nameAnyLog(ctx, Config{Receipts: config.Receipts, Log: given, Policy: config.Policy}); err != nil || p.live.fault != nil {
			return p.live, err
		}
		// From the key of its head, the pack's own handovers must lead to any other.
		_, signer, err := p.live.identity.Open(checkpoint.SignedHead{TreeHead: p.Log.TreeHead})
		if err != nil {
			return p.live, p.live.blame(checkLogKey, fmt.Errorf("the pack's head is not of the log that was named: %w", err))
		}
		config.Log.LogID, config.Log.Keys, config.Log.Pin, config.Policy = p.live.identity.LogID, []checkpoint.PublicKey{signer}, "", nil
	}
	if err := p.checkTree(); err != nil {
		return &namedLog{fault: new(outcome(checkPackTree, "", err))}, nil
	}
	if l, err = nameAnyLog(ctx, config); err != nil {
		return nil, rewordForPack(err)
	}
	if p.live != nil {
		l.rule, l.config.Keys, l.config.Pin = p.live.rule, p.live.config.Keys, p.live.config.Pin
	}
	l.pack, l.panel, l.scope = p, &panel{asked: true}, config.Scope
	if l.fault == nil {
		err = p.admit(ctx, l, given.StateDir)
	}
	return l, err
}

// checkTree comes before the head's signature is checked, since that may take the tiles.
func (p *packed) checkTree() error {
	claimed, err := p.Log.TreeHead.UnverifiedHead()
	if err != nil {
		return fmt.Errorf("the pack's head cannot be read: %w", err)
	}
	return p.CheckTree(claimed.Tree)
}

func (p *packed) admit(ctx context.Context, l *namedLog, stateDir string) error {
	head, err := l.client.Head(ctx)
	if err != nil {
		return l.blame(checkPackHeads, err)
	}
	l.began = head.Tree.Size
	if p.live != nil {
		p.known, err = p.live.identity, p.holdToLog(ctx, l, head)
	} else {
		err = p.holdToHandovers(l, head, stateDir)
	}
	if err != nil || l.fault != nil {
		return err
	}
	heads, err := p.openHeads(ctx, l, head)
	if err != nil {
		return l.blame(checkPackHeads, err)
	}
	p.dates = newTimeline(heads, l.rule)
	p.settleMoment(l, head, heads)
	return nil
}

// holdToLog requires the pack's head to be in the history that the log shows now.
func (p *packed) holdToLog(ctx context.Context, l *namedLog, head checkpoint.SignedHead) error {
	current, err := p.live.client.Confirm(ctx, head)
	p.liveSize = current.Tree.Size
	if err == nil {
		err = p.live.client.Remember(ctx)
	}
	err = p.live.blame(checkHistory, err)
	l.fault, l.evidence = p.live.fault, p.live.evidence
	return err
}

// unchosen says why the pack's moment cannot show an absence to a verifier who
// expects the present: an old pack put in place of the receipts would hide a cut.
func (p *packed) unchosen(scope Scope) error {
	switch {
	case scope.MaxAge == AnyAge:
	case p.liveSize > p.moment.Size:
		return fmt.Errorf("this is a pack as of %v, and the log now has %d leaves. To accept that moment, give --to %d", p.moment, p.liveSize, p.moment.Size)
	case p.underReview && p.live == nil && scope.MaxAge == 0:
		return fmt.Errorf("this is a pack as of %v, which its maker chose. To accept that moment, give --to or --max-age", p.moment)
	}
	return nil
}

// holdToHandovers applies those that earlier runs saw, which a thief of a retired key would leave out.
func (p *packed) holdToHandovers(l *namedLog, head checkpoint.SignedHead, stateDir string) error {
	remembered, err := logstate.Handovers(stateDir)
	if err != nil {
		return err
	}
	var signer checkpoint.PublicKey
	if p.known, err = l.identity.Follow(remembered); err == nil {
		_, signer, err = p.known.Open(head)
	}
	if err != nil {
		l.fail(checkLogKey, err)
	} else if handover, retired := p.known.Retired(signer); retired && handover.Tree != head.Tree {
		p.doubts = append(p.doubts, fmt.Sprintf("key %s was retired at size %d, and only the log can show that it signed the pack's "+
			"smaller head before then: give --log-url", shortID(signer), handover.Tree.Size))
	}
	return nil
}

// rewordForPack keeps the client from speaking of a pack as of a live log. The result is
// no [client.ForkError], since the pack itself is the evidence.
func rewordForPack(err error) error {
	text := strings.NewReplacer("the log at "+pack.URL, "the pack's log", pack.URL, "the pack's log").Replace(err.Error())
	if fork, ok := errors.AsType[*client.ForkError](err); ok && fork.Shrunk {
		text = strings.Replace(text, fork.Error(), fmt.Sprintf("the pack's head (%v) is older than one that it holds (%v), so it hides leaves",
			fork.Shown.Tree, fork.Known.Tree), 1)
	}
	return errors.New(text)
}

func packCheckName(name string, err error) string {
	if _, fork := errors.AsType[*client.ForkError](err); fork {
		return checkHistory
	}
	if errors.Is(err, client.ErrOtherLog) {
		return checkExpectedLog
	}
	return name
}

// vouchByPack completes what [namedLog.vouch] says of a subject.
func (l *namedLog) vouchByPack(s *subject, head checkpoint.SignedHead) {
	p := l.pack
	s.Basis.Pack, s.Basis.Asked = p.moment, p.live != nil
	detail := fmt.Sprintf("the pack's head (%v) extends every head in it", head.Tree)
	if p.live != nil {
		s.Basis.KeySource, detail = p.live.identity.Source, detail+", and the log's newest extends that"
	} else if l.config.LogID == "" {
		s.note("no log id was given, so a pack of any log that this key signs for would pass. To require this one, give --log-id")
	}
	for _, doubt := range p.doubts {
		s.note("%s", doubt)
	}
	s.add(checkHistory, detail, nil)
}
