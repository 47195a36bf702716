package tlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// maxFaults ends the check of a log that is damaged throughout.
const maxFaults = 100

var errEnoughFaults = errors.New("too many faults to list")

// checker collects what is wrong with one stored log.
type checker struct {
	ctx   context.Context
	store storage.Store
	state storage.State
	// tree is nil while the newest tiles do not give the signed root.
	tree   *tree
	faults []string
	// err is why the check ended early. No fault counts after it.
	err error
	// searches counts the searches for a flipped bit.
	searches int
}

// Check recomputes a stored log's tree, and holds it to every head and handover
// that the log signed and kept. It says where each fault is, and writes nothing.
// state must come from store. An error means that the check was not finished.
func Check(ctx context.Context, store storage.Store, state storage.State) (faults []string, err error) {
	c := &checker{ctx: ctx, store: store, state: state}
	head, err := openStoredHead(state)
	c.passed("the newest head", err)
	if c.checkTiles(); c.err == nil {
		c.checkRecords(head.LogID)
	}
	if errors.Is(c.err, errEnoughFaults) {
		return append(c.faults, "the check ends here: there may be more"), nil
	}
	return c.faults, c.err
}

func (c *checker) fault(format string, args ...any) {
	if c.err != nil {
		return
	}
	if c.faults = append(c.faults, fmt.Sprintf(format, args...)); len(c.faults) >= maxFaults {
		c.err = errEnoughFaults
	}
}

// passed reports whether err is nil. Damage is a fault at that place, and any other error ends the check.
func (c *checker) passed(place string, err error) bool {
	if errors.Is(err, storage.ErrDamaged) {
		c.fault("%s: %v", place, err)
	} else {
		c.err = cmp.Or(c.err, err)
	}
	return err == nil
}

func (c *checker) checkRecords(logID string) {
	kinds, err := c.store.Kinds(c.ctx)
	c.passed("the list of records", err)
	// Without a sound head or sound handovers, the keys of the kept heads are unknown.
	handovers, err := handoversUpTo(c.ctx, c.store, c.state.Key)
	keysKnown := logID != "" && c.passed("the key handovers", err) && c.passed("the key handovers", c.checkHandovers(logID, handovers))
	for i := 0; i < len(kinds) && c.err == nil; i++ {
		err := eachRecord(c.ctx, c.store, kinds[i], func(record storage.Record) error {
			if record.Kind != keptKind || !keysKnown {
				return nil
			}
			return cmp.Or(c.checkKept(logID, handovers, record), c.err)
		})
		c.passed(fmt.Sprintf("the records of kind %q", kinds[i]), err)
	}
}

func (c *checker) checkHandovers(logID string, handovers []checkpoint.Handover) error {
	for i, h := range handovers {
		next := c.state.Key
		if i+1 < len(handovers) {
			next = handovers[i+1].From
		}
		if h.LogID != logID || h.To != next {
			return fmt.Errorf("%w: handover %d does not lead to the log's next key", storage.ErrDamaged, i)
		}
		if err := c.requireCovered(fmt.Sprintf("key handover %d", i), h.Tree); err != nil {
			return err
		}
	}
	extra, err := c.store.Records(c.ctx, handoverKind, uint64(len(handovers)), 1)
	if err != nil || len(extra) == 0 {
		return err
	}
	if now, err := c.store.State(c.ctx); err != nil || now == nil || now.Key != c.state.Key {
		return err // the key has been rotated since the check began
	}
	return fmt.Errorf("%w: handover %d retired the key that signs the newest head", storage.ErrDamaged, extra[0].Key)
}

func (c *checker) checkKept(logID string, handovers []checkpoint.Handover, record storage.Record) error {
	place := fmt.Sprintf("the kept head of size %d", record.Key)
	if record.Key > c.state.Tree.Size {
		// On a shared store, the log may have grown since the check began.
		if now, err := c.store.State(c.ctx); err != nil || (now != nil && record.Key <= now.Tree.Size) {
			return err
		}
	}
	kept, err := decodeKept(record)
	if !c.passed(place, err) {
		return nil
	}
	keys := []checkpoint.PublicKey{c.state.Key}
	for _, h := range handovers {
		if record.Key <= h.Tree.Size {
			keys = append(keys, h.From)
		}
	}
	// The newest tree may have been outgrown since the check began, under a later key.
	if record.Key == c.state.Tree.Size {
		kept.last = checkpoint.SignedHead{}
	}
	for _, form := range kept.forms() {
		signed := slices.ContainsFunc(keys, func(key checkpoint.PublicKey) bool {
			head, err := openStoredHead(storage.State{Key: key, Tree: kept.first.Tree, TreeHead: form.TreeHead, Checkpoint: form.Checkpoint})
			return err == nil && head.LogID == logID && head.Tree.Size == record.Key
		})
		if !signed {
			c.fault("%s does not bear the log's signatures", place)
			return nil
		}
	}
	return c.requireCovered(place, kept.first.Tree)
}

func (c *checker) requireCovered(what string, signed checkpoint.Tree) error {
	if c.tree == nil {
		return nil
	}
	covered, err := c.tree.covers(c.ctx, signed)
	if errors.Is(err, storage.ErrDamaged) && len(c.faults) > 0 {
		return nil // the tile has been named
	}
	if !covered && err == nil {
		c.fault("%s (%v) is not part of the stored tree (%v)", what, signed, c.state.Tree)
	}
	return err
}

// maxSearches bounds the searches for a flipped bit, each of some 600,000 hashes.
const maxSearches = 4

// salvager is a store that can give what a tile holds although its own checksum fails.
type salvager interface {
	SalvageTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error)
}

// storedTile is a tile as it was read.
type storedTile struct {
	*tile
	id    storage.TileID
	width uint64
	// unreadable is the damage that the store reported, if any.
	unreadable error
}

func (s storedTile) leaves(first, count uint64) string {
	each := uint64(1) << (tileHeight * uint(s.id.Level))
	from := (s.id.Index*tileWidth + first) * each
	if count*each == 1 {
		return fmt.Sprintf("leaf %d", from)
	}
	return fmt.Sprintf("leaves %d to %d", from, from+count*each-1)
}

func (s storedTile) String() string {
	return fmt.Sprintf("tile %d of level %d (%s)", s.id.Index, s.id.Level, s.leaves(0, s.width))
}

func (s storedTile) child(i uint64) storage.TileID {
	return storage.TileID{Level: s.id.Level - 1, Index: s.id.Index*tileWidth + i}
}

// replace changes one hash, and the nodes above it.
func (s storedTile) replace(i uint64, hash checkpoint.Hash) {
	s.tile[i] = hash
	for height := uint(0); ((i|1)+1)<<height <= s.width; height, i = height+1, i/2 {
		*s.node(height+1, i/2) = nodeHash(*s.node(height, i&^1), *s.node(height, i|1))
	}
}

func (c *checker) read(id storage.TileID, width uint64) storedTile {
	s := storedTile{id: id, width: width}
	hashes, err := c.store.ReadTile(c.ctx, id)
	if errors.Is(err, storage.ErrDamaged) {
		s.unreadable, err = err, nil
		if store, ok := c.store.(salvager); ok {
			hashes, _ = store.SalvageTile(c.ctx, id) // it only narrows the place down
		}
	} else if uint64(len(hashes)) < width {
		s.unreadable = fmt.Errorf("it has %d hashes, not %d", len(hashes), width)
	}
	s.tile = tileOf(hashes[:min(int(width), len(hashes))])
	c.err = cmp.Or(c.err, err, c.ctx.Err())
	return s
}

// checkTiles works down from the signed root, so that each tile is judged by hashes known to be right.
func (c *checker) checkTiles() {
	t := &tree{Tree: c.state.Tree, store: c.store}
	var edge []storedTile
	for level, count := uint8(0), t.Size; count > 0 && c.err == nil; level, count = level+1, count/tileWidth {
		t.edge = append(t.edge, new(tile))
		if width := count % tileWidth; width > 0 {
			s := c.read(storage.TileID{Level: level, Index: count / tileWidth}, width)
			t.edge[level], edge = s.tile, append(edge, s)
		}
	}
	fit := func() bool {
		root, _ := t.reader(c.ctx).root(t.Size) // it reads only the edge
		return root == t.Root
	}
	if c.diagnose(edge, fit) {
		c.tree = t
		for _, s := range slices.Backward(edge) {
			c.checkBelow(s)
		}
	}
}

func (c *checker) checkBelow(parent storedTile) {
	for i := uint64(0); parent.id.Level > 0 && i < parent.width && c.err == nil; i++ {
		s := c.read(parent.child(i), tileWidth)
		if c.diagnose([]storedTile{s}, func() bool { return s.root() == parent.tile[i] }) {
			c.checkBelow(s)
		}
	}
}

// diagnose names the fault in tiles that together must fit a known hash. It
// reports whether they now hold, in memory, what they should.
func (c *checker) diagnose(tiles []storedTile, fit func() bool) (sound bool) {
	if c.err != nil {
		return false
	}
	if fit() {
		for _, s := range tiles {
			if s.unreadable != nil {
				c.report("has the right hashes, but cannot be read", s)
			}
		}
		return true
	}
	if c.searches++; c.searches <= maxSearches {
		for _, s := range tiles {
			if i, bit, found := findFlip(s, fit); found {
				c.fault("%v: one bit is flipped, bit %d of byte %d in the hash of %s", s, bit%8, bit/8, s.leaves(i, 1))
				return true
			}
		}
	}
	var wrong []storedTile
	for _, s := range tiles {
		if c.rebuild(s) {
			wrong = append(wrong, s)
		}
	}
	switch sound = fit(); {
	case sound:
		c.report("is not what the tiles below it give", wrong...)
	case len(tiles) == 0:
		c.fault("the newest head has no leaves, but not the empty tree's root")
	case tiles[0].id.Level == 0 && len(wrong) == 0:
		c.report("does not match the signed tree", tiles[0]) // the others agree with all below them
	default:
		c.report("does not match the signed tree, or another fault hides what it should hold", tiles...)
	}
	return sound
}

func (c *checker) report(finding string, tiles ...storedTile) {
	for _, s := range tiles {
		if s.unreadable != nil {
			c.fault("%v %s: %v", s, finding, s.unreadable)
		} else {
			c.fault("%v %s", s, finding)
		}
	}
}

// rebuild gives a tile above the leaves the roots of the tiles below it.
func (c *checker) rebuild(s storedTile) (changed bool) {
	for i := uint64(0); s.id.Level > 0 && i < s.width && c.err == nil; i++ {
		if below := c.read(s.child(i), tileWidth); below.unreadable == nil && below.root() != s.tile[i] {
			s.replace(i, below.root())
			changed = true
		}
	}
	return changed
}

// findFlip looks for the one bit that keeps a tile from fitting, and leaves it corrected.
func findFlip(s storedTile, fit func() bool) (hash uint64, bit int, found bool) {
	for i := range s.width {
		stored := s.tile[i]
		for bit := range 8 * len(stored) {
			flipped := stored
			flipped[bit/8] ^= 1 << (bit % 8)
			if s.replace(i, flipped); fit() {
				return i, bit, true
			}
		}
		s.replace(i, stored)
	}
	return 0, 0, false
}
