package verify

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
)

// maxScanned bounds a scan's index at 1 GiB.
const maxScanned = 1 << 27

// scan finds leaves without asking the log where they are.
type scan struct {
	log leafReader
	// head is nil until the leaves have been read.
	head *checkpoint.SignedHead
	seed maphash.Seed
	// entries are sorted. Each is a leaf's fingerprint, with its index in the low bits.
	entries   []uint64
	indexMask uint64
}

func (s *scan) read(ctx context.Context) error {
	head, err := s.log.Head(ctx)
	if err != nil {
		return err
	}
	if head.Tree.Size > maxScanned {
		return fmt.Errorf("the log has %d leaves, and a scan reads at most %d", head.Tree.Size, maxScanned)
	}
	s.seed, s.entries, s.indexMask = maphash.MakeSeed(), nil, 1<<bits.Len64(head.Tree.Size)-1
	for leaves, err := range s.log.Leaves(ctx, head.Tree, 0) {
		if err != nil {
			return err
		}
		for _, leaf := range leaves {
			s.entries = append(s.entries, s.fingerprint(leaf)|uint64(len(s.entries)))
		}
	}
	slices.Sort(s.entries)
	s.head = &head
	return nil
}

func (s *scan) fingerprint(leaf checkpoint.Hash) uint64 {
	return maphash.Bytes(s.seed, leaf[:]) &^ s.indexMask
}

// lookup returns the first occurrence of each hash that the log holds.
// Fingerprints can collide, so each candidate is read from its tile.
func (s *scan) lookup(ctx context.Context, hashes []checkpoint.Hash) (client.Found, error) {
	if s.head == nil {
		if err := s.read(ctx); err != nil {
			return client.Found{}, err
		}
	}
	found := client.Found{Indexes: make(map[checkpoint.Hash]uint64, len(hashes)), AsOf: *s.head}
	candidates := map[checkpoint.Hash]int{} // positions in entries
	consider := func(hash checkpoint.Hash, at int) {
		if at < len(s.entries) && s.entries[at]&^s.indexMask == s.fingerprint(hash) {
			candidates[hash] = at
		}
	}
	for _, hash := range hashes {
		at, _ := slices.BinarySearch(s.entries, s.fingerprint(hash))
		consider(hash, at)
	}
	for len(candidates) > 0 {
		round := candidates
		candidates = map[checkpoint.Hash]int{}
		indexes := make([]uint64, 0, len(round))
		for at := range maps.Values(round) {
			indexes = append(indexes, s.entries[at]&s.indexMask)
		}
		leaves, err := s.log.LeavesAt(ctx, indexes)
		if err != nil {
			return client.Found{}, err
		}
		for hash, at := range round {
			if index := s.entries[at] & s.indexMask; leaves[index] == hash {
				found.Indexes[hash] = index
			} else {
				consider(hash, at+1)
			}
		}
	}
	return found, nil
}
