package verify

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
)

const (
	// maxProbed bounds the slots that are looked up to learn how long cut chains are.
	maxProbed = 1 << 20
	// unexplainedShown is how many unexplained leaves are named.
	unexplainedShown = 5
)

// leafReader reads a log's leaves, checked against its head. A [client.Client] is one.
type leafReader interface {
	Head(ctx context.Context) (checkpoint.SignedHead, error)
	Leaves(ctx context.Context, tree checkpoint.Tree, from uint64) iter.Seq2[[]checkpoint.Hash, error]
	LeavesAt(ctx context.Context, indexes []uint64) (map[uint64]checkpoint.Hash, error)
}

// search is the part of gathering that all sources with a whole tree share.
type search struct {
	scope Scope
	log   leafReader
	// lookup returns where hashes first occur, and a head that holds none of the others.
	lookup func(context.Context, []checkpoint.Hash) (client.Found, error)
	// locate returns any place of each hash that the log holds.
	locate func(context.Context, []checkpoint.Hash) (map[checkpoint.Hash]uint64, error)
}

// scanning returns a search that reads every leaf, and takes nobody's word for where one is.
func scanning(scope Scope, log leafReader) *search {
	index := &scan{log: log}
	return &search{scope: scope, log: log, lookup: index.lookup, locate: func(ctx context.Context, hashes []checkpoint.Hash) (map[checkpoint.Hash]uint64, error) {
		found, err := index.lookup(ctx, hashes)
		return found.Indexes, err
	}}
}

// place finds the leaves that came without a proof, and the slots of chains. If
// there are chains, it returns the head that lacks the slots which are empty.
func (s *search) place(ctx context.Context, items []*item, tree *treeView) (asOf checkpoint.SignedHead, err error) {
	chains := soughtChains(items)
	if len(chains) > 0 {
		asOf, err = s.placeBySlots(ctx, chains, tree)
	}
	if err == nil {
		// This includes a receipt that is not in its slot: it may have been logged without one.
		err = s.placeByLeaves(ctx, items)
	}
	if err == nil {
		err = s.findEnds(ctx, chains, tree.slots)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		tree.unsearchable, err = err, nil
	}
	return asOf, err
}

func soughtChains(items []*item) (chains []*item) {
	for _, it := range items {
		if it.sought && it.Chain != nil {
			chains = append(chains, it)
		}
	}
	return chains
}

func (s *search) placeBySlots(ctx context.Context, chains []*item, tree *treeView) (checkpoint.SignedHead, error) {
	var slots []checkpoint.Hash
	for _, it := range chains {
		for _, leaf := range it.Leaves {
			slots = append(slots, it.slotsOf(leaf)...)
		}
		if slots = append(slots, it.Chain.SlotsUnderOtherKeys...); s.scope.wantsWhole(it) {
			slots = append(slots, it.nextSlot())
		}
	}
	found, err := s.lookup(ctx, slots)
	if err == nil {
		tree.slots, err = s.readSlots(ctx, found.Indexes)
	}
	for _, it := range chains {
		for i, leaf := range it.Leaves {
			for _, slot := range it.slotsOf(leaf) {
				if filled, p := tree.slots[slot], &it.places[i]; filled.holds(leaf.Hash) {
					p.found, p.slotted, p.index = true, true, filled.index+1
				}
			}
		}
	}
	return found.AsOf, err
}

func (s *search) readSlots(ctx context.Context, indexes map[checkpoint.Hash]uint64) (map[checkpoint.Hash]filledSlot, error) {
	following := make([]uint64, 0, len(indexes))
	for _, index := range indexes {
		following = append(following, index+1)
	}
	contents, err := s.log.LeavesAt(ctx, following)
	slots := make(map[checkpoint.Hash]filledSlot, len(indexes))
	for slot, index := range indexes {
		filled := filledSlot{index: index}
		if content, ok := contents[index+1]; ok {
			filled.content = &content
		}
		slots[slot] = filled
	}
	return slots, err
}

func (s *search) placeByLeaves(ctx context.Context, items []*item) error {
	var hashes []checkpoint.Hash
	var places []*place
	for _, it := range items {
		for leaf, p := range it.required() {
			if it.sought && !p.found {
				hashes, places = append(hashes, leaf.Hash), append(places, p)
			}
		}
	}
	if len(hashes) == 0 {
		return nil
	}
	indexes, err := s.locate(ctx, hashes)
	for i, p := range places {
		p.index, p.found = indexes[hashes[i]]
	}
	return err
}

// findEnds follows each chain that goes on in the log to its end, in ever longer strides.
func (s *search) findEnds(ctx context.Context, chains []*item, filled map[checkpoint.Hash]filledSlot) error {
	size := s.scope.size(math.MaxUint64)
	for _, it := range chains {
		if s.scope.wantsWhole(it) {
			next, goesOn := filled[it.nextSlot()]
			it.loggedTo, it.moreLogged = it.ownLeaf().Position+1, goesOn && next.index < size
		}
	}
	for stride, budget := 64, maxProbed; ; stride *= 8 {
		var slots []checkpoint.Hash
		var probed []*item
		for _, it := range chains {
			if it.moreLogged && len(slots)+stride <= budget {
				probed = append(probed, it)
				for i := range uint64(stride) {
					slots = append(slots, it.Chain.Slots[0](it.loggedTo+1+i))
				}
			}
		}
		if budget -= len(slots); len(slots) == 0 {
			return nil
		}
		found, err := s.lookup(ctx, slots)
		if err != nil {
			return err
		}
		for n, it := range probed {
			it.follow(slots[n*stride:][:stride], found.Indexes, size)
		}
	}
}

// follow moves a chain's known end along those of slots that are filled below size.
func (it *item) follow(slots []checkpoint.Hash, indexes map[checkpoint.Hash]uint64, size uint64) {
	for _, slot := range slots {
		if index, filled := indexes[slot]; !filled || index >= size {
			it.moreLogged = false
			return
		}
		it.loggedTo++
	}
}

// findUnexplained reads every leaf of the range, and counts those that no signed receipt explains.
func (s *search) findUnexplained(ctx context.Context, tree *treeView, given givenLeaves) error {
	index, end := s.scope.From, s.scope.size(tree.asOf.Size)
	if index >= end || end > tree.head.Tree.Size || (tree.stopped && s.scope.To == nil) {
		return nil
	}
	found := &tree.unexplained
	for leaves, err := range s.log.Leaves(ctx, tree.head.Tree, index) {
		if err != nil {
			return err
		}
		for _, leaf := range leaves[:min(uint64(len(leaves)), end-index)] {
			switch signed, known := given.signed[leaf]; {
			case signed:
			case known:
				found.unsigned++
			default:
				if found.unknown++; len(found.first) < unexplainedShown {
					found.first = append(found.first, index)
				}
			}
			index++
		}
		if index == end {
			break
		}
	}
	return nil
}

// headsOf returns the heads that came with items, one for each tree.
func headsOf(items []*item) (heads []checkpoint.SignedHead) {
	seen := map[checkpoint.Tree]bool{}
	for _, it := range items {
		for _, head := range it.heads {
			if !seen[head.Tree] {
				heads, seen[head.Tree] = append(heads, head), true
			}
		}
	}
	return heads
}

// markOutsideHandover marks the items that came with a head of one of these trees.
// A retired key signed it, which is no fault of the log's, so the others go on.
func markOutsideHandover(items []*item, causes map[checkpoint.Tree]error) {
	for _, it := range items {
		for _, head := range it.heads {
			if it.outsideHandover == nil {
				it.outsideHandover = causes[head.Tree]
			}
		}
	}
}

// nameCarrier adds to a fork's error the file that brought the first head, if one did.
func nameCarrier(err error, known checkpoint.Tree, items []*item) error {
	for _, it := range items {
		for _, head := range it.heads {
			if head.Tree == known {
				return fmt.Errorf("%w. The first head came with %s", err, it.path)
			}
		}
	}
	return err
}
