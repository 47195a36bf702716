package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/parallel"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

// packedLog is the source that reads a log from a pack.
type packedLog struct {
	trust   *trusted
	archive *pack.Archive
	tiles   *tiles.Reader
	search  *search

	// log has the pack's own handovers, and known also those that came after the pack.
	log, known trust.Identity
	// view is what every batch starts from.
	view treeView
}

// openPack checks the log's side of a pack. If the log's URL is given too, the log must stand
// by the pack's head, and is itself the source if the pack may hide what it has gained since.
func openPack(ctx context.Context, config Config, t *trusted, archive *pack.Archive) (_ source, err error) {
	p := &packedLog{trust: t, archive: archive, tiles: tiles.NewReader(archive.Tile), view: treeView{fromPack: true}}
	if archive.Excerpt != nil {
		p.tiles = tiles.NewSpanReader(archive.Excerpt.Spans)
	}
	p.search = scanning(config, newScan(p, logstate.Leaves{}))
	var live *connection
	if config.Log.URL != "" {
		if live, err = connect(ctx, config, t); err != nil {
			return nil, err
		}
	} else if config.Policy != nil && config.Log.URLIn(config.Policy) != "" {
		p.view.remarks = append(p.view.remarks, fmt.Errorf("the policy's log was not asked what it has gained since the pack: for that, %w", remedy.AskLog))
	}
	claimed, err := p.checkTree()
	if err != nil {
		return nil, &fault{check: checkPackTree, cause: err}
	}
	if err := p.openHead(ctx, claimed.LogID); err != nil {
		return nil, packFault(checkLogKey, err)
	}
	if live != nil {
		err = p.holdToLog(ctx, live, newWitnesses(config, live))
	} else {
		err = p.holdToRemembered(ctx, config.Log.StateDir)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(t.settle(p.log), t.addLogKeys(p.known.Keys)); err != nil {
		return nil, err
	}
	if t.needsWitnesses() {
		p.view.uncompared = nil // they have made the comparison
	}
	if archive.Excerpt != nil {
		if err := p.useExcerpt(ctx); err != nil {
			return nil, packFault(checkPackTree, err)
		}
	}
	heads, err := p.openPastHeads(ctx)
	if err != nil {
		return nil, packFault(checkPackHeads, err)
	}
	p.date(heads)
	p.view.bounds = config.Scope.boundsBy(t, heads)
	// Under a policy, that the log has not grown is only its own word.
	outdated := p.view.grownTo > 0 || t.needsWitnesses() && config.Clock.Now().Sub(p.view.asOf.Time) > DefaultMaxAge
	if live != nil && outdated && !config.Scope.namesMoment() {
		if err := t.settle(p.known); err != nil {
			return nil, err
		}
		return newLiveLog(config, live), nil
	}
	return p, nil
}

// packFault turns an error that shows the pack to be wrong into the failure of
// check, or of a more exact one. No evidence is saved: the pack is the evidence.
func packFault(check string, err error) error {
	_, isFork := errors.AsType[*trust.Fork](err)
	switch {
	case isFork:
		check = checkHistory
	case errors.Is(err, trust.ErrOtherLog):
		check = checkExpectedLog
	case !errors.Is(err, trust.ErrCheckFailed):
		return err
	}
	return &fault{check: check, cause: err}
}

// checkTree reads every hash, so that damage is named wherever it lies. It returns the head, unverified.
func (p *packedLog) checkTree() (checkpoint.Head, error) {
	claimed, err := p.archive.Log.TreeHead.UnverifiedHead()
	if err != nil {
		return claimed, fmt.Errorf("the pack's head cannot be read: %w", err)
	}
	if p.archive.Excerpt != nil {
		return claimed, nil // each of its hashes is checked as it is read
	}
	return claimed, p.archive.CheckTree(claimed.Tree)
}

// openHead requires that the trusted log signed the pack's head as its current
// one, and that the pack's handovers are in its history.
func (p *packedLog) openHead(ctx context.Context, claimedID string) error {
	named, err := p.namedIdentity(claimedID)
	if err != nil {
		return err
	}
	handovers, err := trust.OpenHandovers(p.archive.Log.Handovers)
	if err != nil {
		return trust.Failedf("the pack: %w", err)
	}
	if p.log, err = named.Follow(handovers); err != nil {
		return err
	}
	head, err := p.log.OpenCurrent(p.archive.Log.Signed(), true)
	if errors.Is(err, checkpoint.ErrUnknownSigner) {
		return fmt.Errorf("the pack's log does not sign with the key that was given, %s (%w), so it is not that log%s",
			trust.KeyName(named.Keys[0]), err, p.trust.unlessRotated())
	}
	if err = cmp.Or(err, p.log.CheckCurrent(head)); err != nil {
		return err
	}
	_, signer, _ := p.log.Open(head) // it has just opened
	v := &p.view
	v.head, v.signer, v.searched, v.sizeAtStart = head, signer, head.Tree.Size, head.Tree.Size
	v.history = fmt.Sprintf("the pack's head (%v) extends every head in it", head.Tree)
	return p.history().CheckHandovers(ctx, head)
}

// namedIdentity returns the id and keys from which the pack's handovers must lead to its head's.
func (p *packedLog) namedIdentity(claimedID string) (log trust.Identity, err error) {
	t := p.trust
	if live := t.settled; live != nil {
		_, signer, err := live.Open(checkpoint.SignedHead{TreeHead: p.archive.Log.TreeHead})
		if err != nil {
			return log, fmt.Errorf("the pack's head is not of the log that was named: %w", err)
		}
		return trust.Identity{LogID: live.LogID, Keys: []checkpoint.PublicKey{signer}, Source: live.Source}, nil
	}
	t.narrow(claimedID)
	if log = t.logs[0]; t.anyID {
		log.LogID = claimedID
	}
	if len(log.Keys) == 0 { // then there is a pin
		if log.Keys = p.archive.Log.Keys; len(log.Keys) == 0 {
			return log, fmt.Errorf("the pack lists no key for the pin to name: %w", remedy.NameLog)
		}
	}
	log.Keys, err = t.pinned(log.Keys)
	return log, err
}

func (p *packedLog) history() trust.History {
	return trust.History{Log: p.log, Prove: func(ctx context.Context, smaller, larger checkpoint.SignedHead) ([]checkpoint.Hash, error) {
		return p.tiles.Prove(ctx, smaller.Tree, larger.Tree)
	}}
}

// holdToLog requires the pack's head to be in the history that the log shows now.
func (p *packedLog) holdToLog(ctx context.Context, live *connection, witnesses *witnesses) error {
	current, err := live.Confirm(ctx, p.view.head)
	if err == nil && live.presence == copied {
		err = witnesses.ask(ctx) // they may know of more than the copy has
	}
	if err == nil {
		err = cmp.Or(live.Remember(ctx), live.followKeys(ctx))
	}
	p.known, p.view.presence = *p.trust.settled, live.presence
	if _, beyondCopy := live.Copy(ctx); max(beyondCopy, current.Tree.Size) > p.view.head.Tree.Size {
		p.view.grownTo = max(beyondCopy, current.Tree.Size)
	}
	p.view.uncompared = live.whyUncompared(ctx)
	p.view.history += ", and the log's newest extends that"
	return live.asFault(checkHistory, err)
}

// holdToRemembered applies what earlier runs saw: the handovers, which the thief of a retired key would leave out, and the heads.
func (p *packedLog) holdToRemembered(ctx context.Context, stateDir string) error {
	remembered, err := logstate.Handovers(stateDir)
	if err != nil {
		return err
	}
	var signer checkpoint.PublicKey
	if p.known, err = p.log.Follow(remembered); err == nil {
		_, signer, err = p.known.Open(p.view.head)
	}
	if err != nil {
		return &fault{check: checkLogKey, cause: err}
	}
	p.view.doubt = doubtSigner(p.known, signer, p.view.head.Tree)
	heads, err := logstate.Heads(stateDir, p.known)
	if err != nil {
		return err
	}
	var within []checkpoint.SignedHead
	for _, head := range heads {
		if head.Tree.Size > p.view.head.Tree.Size {
			p.view.grownTo = max(p.view.grownTo, head.Tree.Size)
		} else {
			within = append(within, head)
		}
	}
	if p.view.grownTo > 0 {
		p.view.remarks = append(p.view.remarks, fmt.Errorf("this machine has seen the log at size %d, and the pack shows nothing after size %d",
			p.view.grownTo, p.view.head.Tree.Size))
	}
	if err := p.confirm(ctx, within, nil); errors.Is(err, pack.ErrNotInExcerpt) {
		p.view.uncompared = fmt.Errorf("the pack has too little of the tree to be compared with the earlier head that this machine remembers: "+
			"verify it under a policy, or %w, or %w", remedy.AskLog, remedy.RepackWhole)
	} else if err != nil {
		return packFault(checkHistory, fmt.Errorf("the pack and the head that this machine remembers: %w", err))
	}
	return nil
}

// openPastHeads returns all the pack's heads, each shown to be in the history of
// the newest, and its handovers, which date leaves too.
func (p *packedLog) openPastHeads(ctx context.Context) ([]checkpoint.SignedHead, error) {
	heads := append(slices.Clone(p.archive.Heads), p.view.head)
	signers, errs := make([]checkpoint.PublicKey, len(heads)), make([]error, len(heads))
	parallel.OnAllCores(len(heads), func(i int) { heads[i], signers[i], errs[i] = p.log.Open(heads[i]) })
	err := cmp.Or(errs...)
	if err == nil {
		err = p.confirm(ctx, heads, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("a head in heads.jsonl: %w", err)
	}
	for i, signer := range signers {
		// Here it is not the log that brings the head, and a thief could choose its time. Under a policy, that alone shows nothing.
		if _, retired := p.known.Retired(signer); retired && !p.trust.named(signer) && !p.trust.needsWitnesses() {
			heads[i].Time, p.view.undated = time.Time{}, p.view.undated || !heads[i].Time.IsZero()
		}
	}
	if p.view.undated {
		p.view.remarks = append(p.view.remarks, fmt.Errorf("times that only a retired key signed are not used, so its receipts date from its handover: "+
			"to take that key's word, %w", remedy.NameRetiredKey))
	}
	handovers := p.log.Handovers
	if p.view.presence != notAsked {
		handovers = p.known.Handovers // the log has shown them all to be in its history
	}
	for _, handover := range handovers {
		heads = append(heads, trust.HandoverHead(handover))
	}
	return heads, nil
}

// confirm requires the pack's head to extend opened heads. If outside is not nil, it
// takes those that a retired key signed outside the history, and they fail nothing else.
func (p *packedLog) confirm(ctx context.Context, heads []checkpoint.SignedHead, outside map[checkpoint.Tree]error) error {
	newest, sizes := p.view.head, make([]uint64, len(heads))
	for i, head := range heads {
		sizes[i] = head.Tree.Size
	}
	prefixes, err := p.tiles.Prefixes(ctx, newest.Tree, sizes)
	for i := 0; err == nil && i < len(heads); i++ {
		switch head := heads[i]; {
		case head.Tree.Size > newest.Tree.Size:
			err = remedy.Reword(p.history().Shrunk(head, newest), "the pack's head (%v) is older than one that it holds (%v), so it hides leaves", newest.Tree, head.Tree)
		case prefixes[head.Tree.Size] != head.Tree:
			if _, err = p.history().CheckConsistent(ctx, head, newest); outside != nil && errors.Is(err, trust.ErrRetiredKey) {
				outside[head.Tree], err = err, nil
			}
		}
	}
	return err
}

// date settles when the pack's leaves existed, and what the pack is as of: its head or, under
// a policy, the largest tree that a quorum's checkpoints cover, at the latest time they did.
func (p *packedLog) date(heads []checkpoint.SignedHead) {
	t, v := p.trust, &p.view
	v.dates, v.asOf = newTimeline(t, heads), Moment{Size: v.head.Tree.Size, Time: v.head.Time}
	if handover, retired := p.known.RetiredSigner(v.head); retired && v.head.Time.After(handover.Time) {
		v.asOf.Time = handover.Time
	}
	if t.needsWitnesses() {
		size := v.dates.largestCosigned(t.quorum)
		met := t.quorum.LastMet(heads, size, math.MaxUint64)
		// A witness that is catching up cosigns a tree which is no longer the current one.
		if !met.IsZero() {
			met = trust.Earlier(met, v.asOf.Time)
		}
		v.asOf = Moment{Size: size, Time: met, Witnessed: true}
	}
}

func (p *packedLog) gather(ctx context.Context, e *evidence) error {
	e.tree = new(p.view)
	if err := keepLoneWhole(ctx, e.items, p.search.firstIndexes); err != nil {
		return packFault(checkHeld, err)
	}
	if err := p.search.chooseForms(ctx, e.items, p.search.firstIndexes); err != nil {
		return packFault(checkHeld, err)
	}
	if _, err := p.search.place(ctx, e.items, e.tree); err != nil {
		return packFault(checkHeld, err)
	}
	if err := p.search.readIDSlots(ctx, e.items, e.tree); err != nil {
		return packFault(checkHeld, err)
	}
	outside := map[checkpoint.Tree]error{}
	err := p.confirm(ctx, headsOf(e.items), outside)
	markOutsideHandover(e.items, outside)
	if fork, ok := errors.AsType[*trust.Fork](err); ok {
		err = nameCarrier(err, fork.Known.Tree, e.items)
	}
	return packFault(checkHeld, err)
}

func (p *packedLog) findUnexplained(ctx context.Context, e *evidence, given *givenLeaves) error {
	e.tree = new(p.view)
	return packFault(checkComplete, p.search.findUnexplained(ctx, e.tree, given))
}

func (p *packedLog) readTrails(ctx context.Context, e *evidence, given *givenLeaves) error {
	e.tree = new(p.view)
	return packFault(checkComplete, p.search.readTrails(ctx, e.tree, given))
}

func (p *packedLog) Head(context.Context) (checkpoint.SignedHead, error) { return p.view.head, nil }

func (p *packedLog) Leaves(ctx context.Context, tree checkpoint.Tree, from uint64) iter.Seq2[[]checkpoint.Hash, error] {
	if p.archive.Excerpt != nil {
		return func(yield func([]checkpoint.Hash, error) bool) { yield(nil, pack.ErrNotInExcerpt) }
	}
	return p.tiles.Leaves(ctx, tree, from)
}

func (p *packedLog) LeavesAt(ctx context.Context, indexes []uint64) (map[uint64]checkpoint.Hash, error) {
	return p.tiles.LeavesAt(ctx, p.view.head.Tree, indexes)
}
