package tlog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// keepInterval thins the history. Its bounds are the clock's, so that a date's midnight is one.
	keepInterval = time.Minute
	// recentKept is how many kept trees still take cosignatures.
	recentKept = 4
	// Readers may have a node keep askBurst trees, and then one for each askInterval.
	askInterval = 10 * time.Second
	askBurst    = 30
)

// history decides which trees are kept: the last of each minute, the first after an idle
// minute, and those that a reader was shown as a bound. The commit that outgrows a kept
// tree signs it once more, so every time in between is placed exactly among the leaves.
type history struct {
	asks *rate.Limiter

	mu    sync.Mutex
	month uint64
	// monthStart is what that month's record holds.
	monthStart uint64
	// recent are the largest kept trees, smallest first.
	recent []recentTree
	// newest is the newest tree, and seenAt the clock's time when this node first saw it.
	newest keptTree
	seenAt time.Time
	// witnessed is the largest tree that a quorum has cosigned.
	witnessed keptTree
}

// recentTree is a kept tree, and what the store has of it.
type recentTree struct {
	keptTree
	stored keptTree
}

func (r recentTree) amended() bool { return !r.same(r.stored) }

// catchUp takes in what other nodes have kept, up to a head of the given time. A month's record never changes.
func (h *history) catchUp(ctx context.Context, store storage.Store, headTime time.Time) error {
	h.mu.Lock()
	from, monthKnown := h.lastKept().size(), h.month >= monthKey(headTime)
	h.mu.Unlock()
	records, err := store.Records(ctx, keptKind, from, recentKept)
	if err == nil {
		err = h.remember(records...)
	}
	if err == nil && len(records) == recentKept {
		err = h.load(ctx, store, keptKind)
	}
	if err == nil && !monthKnown {
		err = h.load(ctx, store, monthKind)
	}
	return err
}

// load reads the newest record of each kind.
func (h *history) load(ctx context.Context, store storage.Store, kinds ...string) error {
	for _, kind := range kinds {
		last, err := store.LastRecord(ctx, kind)
		if err == nil && last != nil {
			err = h.remember(*last)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// remember takes account of records that are in the store.
func (h *history) remember(records ...storage.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, record := range records {
		switch {
		case record.Kind == monthKind && record.Key >= h.month:
			start, err := sizeBeforeMonth(record)
			if err != nil {
				return err
			}
			h.month, h.monthStart = record.Key, start
		case record.Kind == keptKind:
			stored, err := decodeKept(record)
			if err != nil {
				return err
			}
			h.rememberKept(stored)
		}
	}
	return nil
}

func (h *history) rememberKept(stored keptTree) {
	i, known := h.find(stored.size())
	if known && h.recent[i].stored.same(stored) {
		return
	}
	tree := recentTree{keptTree: h.known(stored), stored: stored}
	if known {
		h.recent[i] = tree
		return
	}
	h.recent = slices.Insert(h.recent, i, tree)
	h.recent = slices.Delete(h.recent, 0, max(0, len(h.recent)-recentKept))
}

// The callers of find, lastKept, known and minuteIsOver hold mu.

func (h *history) find(size uint64) (i int, kept bool) {
	return slices.BinarySearchFunc(h.recent, size, func(r recentTree, size uint64) int { return cmp.Compare(r.size(), size) })
}

func (h *history) lastKept() keptTree {
	if len(h.recent) == 0 {
		return keptTree{}
	}
	return h.recent[len(h.recent)-1].keptTree
}

// known returns tree with all that this node knows of it.
func (h *history) known(tree keptTree) keptTree {
	if i, kept := h.find(tree.size()); kept {
		tree = tree.merge(h.recent[i].keptTree)
	}
	return tree.merge(h.newest).merge(h.witnessed)
}

// minuteIsOver reports whether at is in a later minute than the newest tree. Signed times stand
// still while the clock is behind them, so the clock's own minutes count too.
func (h *history) minuteIsOver(at, now time.Time) bool {
	return at.Truncate(keepInterval).After(h.newest.first.Time) || !now.Truncate(keepInterval).Equal(h.seenAt.Truncate(keepInterval))
}

func (h *history) grewTo(head checkpoint.SignedHead, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if head.Tree != h.newest.first.Tree && head.Tree.Size >= h.newest.size() {
		h.newest, h.seenAt = keptTree{first: head}, now
	}
}

// Cosigned offers the history a head whose checkpoint has cosignatures, and says whether they
// make a quorum. A kept tree keeps each witness's earliest and its latest.
func (l *Log) Cosigned(head checkpoint.SignedHead, quorum bool) {
	h := &l.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if quorum && head.Tree.Size > h.witnessed.size() {
		h.witnessed = keptTree{first: head}
	} else if head.Tree == h.witnessed.first.Tree {
		h.witnessed = h.witnessed.cosigned(head.Checkpoint)
	}
	if head.Tree == h.newest.first.Tree {
		h.newest = h.newest.cosigned(head.Checkpoint)
	}
	if i, kept := h.find(head.Tree.Size); kept {
		if h.recent[i].keptTree = h.recent[i].cosigned(head.Checkpoint); h.recent[i].amended() {
			l.queue.wake()
		}
	}
}

// nextDue returns how long until there is something to write though the log does not grow, if there will be.
func (h *history) nextDue(now time.Time) (wait time.Duration, due bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	unkept := h.newest.size() > h.lastKept().size()
	if slices.ContainsFunc(h.recent, recentTree.amended) || (unkept && h.minuteIsOver(now, now)) {
		return 0, true
	}
	return now.Truncate(keepInterval).Add(keepInterval).Sub(now), unkept
}

// due returns the trees that a commit must write, and whether it must sign its base once more.
func (h *history) due(base, next checkpoint.SignedHead, keep bool, now time.Time) (trees []keptTree, outgrown bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, tree := range h.recent {
		if tree.amended() {
			trees = append(trees, tree.keptTree)
		}
	}
	_, kept := h.find(base.Tree.Size)
	grows, over := next.Tree != base.Tree, h.minuteIsOver(next.Time, now) || h.minuteIsOver(now, now)
	// The empty tree is kept only to show until when the log was empty.
	outgrown = grows && (kept || over || base.Tree.Size == 0)
	if first := (over || keep) && base.Tree.Size > h.lastKept().size(); !first && !outgrown {
		return trees, false
	}
	// A busy log's last tree of a minute is cosigned too late to show what came before the next.
	if size := h.witnessed.size(); over && h.lastKept().size() < size && size < base.Tree.Size {
		trees = append(trees, h.witnessed)
	}
	tree := h.known(keptTree{first: base})
	trees = append(slices.DeleteFunc(trees, func(amended keptTree) bool { return amended.size() == tree.size() }), tree)
	if grows && (base.Tree.Size == 0 || next.Time.Sub(tree.first.Time) >= keepInterval) {
		trees = append(trees, keptTree{first: next})
	}
	return trees, outgrown
}

// historyRecords returns the records that go into the commit of next. Every commit asks, since
// any may replace the stored head, which is all that a crash leaves of the newest tree's age.
func (l *Log) historyRecords(ctx context.Context, base *View, next proposal) (records []storage.Record, err error) {
	h, now := &l.history, l.now()
	h.grewTo(base.SignedHead, now)
	trees, outgrown := h.due(base.SignedHead, next.view.SignedHead, next.keep, now)
	for _, tree := range trees {
		if outgrown && tree.size() == base.Tree.Size {
			// With any later time, the two heads would prove that the log had lost leaves.
			tree = tree.merge(keptTree{first: tree.first, last: base.signedAt(next.view.Time).SignedHead})
		}
		// Another node may have written the record, with other cosignatures.
		stored, err := readKept(ctx, l.store, tree.size(), tree.size()+1, 1)
		if err != nil {
			return nil, err
		}
		records = append(records, append(stored, tree)[0].merge(tree).record())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if month := monthKey(next.view.Time); next.view.Tree != base.Tree && month > h.month {
		records = append(records, monthRecord(month, base.counted()))
	}
	return records, nil
}

// KeepNewest keeps the newest tree, so that a bound which a reader takes from it stays when the log
// grows. It reports whether it tried to: not for a tree that is kept, nor past what readers may ask.
func (l *Log) KeepNewest(ctx context.Context) bool {
	if kept, _ := l.LastKept(); kept.Tree.Size >= l.View().Tree.Size || l.Ready() != nil || !l.history.asks.AllowN(l.now(), 1) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, redateWait)
	defer cancel()
	_ = l.perform(ctx, func(_ context.Context, base *View) (p proposal, err error) { // the reader's heads are true without it
		if p.view = base; l.Shared() {
			// The other nodes look at the kept trees when the stored head has a later time.
			p, err = l.propose(base.tree, base.keys, l.beginCommit(base.Time.Add(time.Millisecond)))
		}
		p.keep = true
		return p, err
	})
	return true
}

// LastKept returns the largest kept tree as first signed, or false if none has leaves.
func (l *Log) LastKept() (checkpoint.SignedHead, bool) {
	l.signMu.Lock() // a commit's kept head and its view are published together
	defer l.signMu.Unlock()
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	kept := l.history.lastKept()
	return kept.first, kept.size() > 0
}

// Outgrown returns, of the last few kept trees, those of from up to but not including
// to leaves. Each is as last signed, without cosignatures.
func (l *Log) Outgrown(from, to uint64) (heads []checkpoint.SignedHead) {
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	for _, tree := range l.history.recent {
		if from <= tree.size() && tree.size() < to && tree.hasLast() {
			tree.last.Checkpoint = tree.last.Checkpoint.WithoutCosignatures()
			heads = append(heads, tree.last)
		}
	}
	return heads
}
