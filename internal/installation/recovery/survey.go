package recovery

import (
	"context"
	"errors"

	"github.com/receiptlog/receiptlog/checkpoint"
)

var errChanged = errors.New("the source changed while it was read: stop whatever writes to it, and run the import again")

// scanner reads leaves from files, from the first on.
type scanner func(each func([]checkpoint.Hash) error) error

// surveyed is a [leafSource] in files. A leaf cannot be taken out of a store
// again, so the files are read once to be judged, and again to be copied.
type surveyed struct {
	scan scanner
	tree checkpoint.Tree
	// roots has the root at the end of each commit, and at the sizes that were asked for.
	roots map[uint64]checkpoint.Hash
}

// survey reads all the leaves. It makes Covers quick for the given sizes.
func survey(ctx context.Context, scan scanner, sizes ...uint64) (*surveyed, error) {
	s := &surveyed{scan: scan, roots: map[uint64]checkpoint.Hash{0: checkpoint.EmptyTree().Root}}
	wanted := map[uint64]bool{}
	for _, size := range sizes {
		wanted[size] = true
	}
	var read checkpoint.TreeBuilder
	err := scan(func(leaves []checkpoint.Hash) error {
		for _, leaf := range leaves {
			if read.Add(leaf); read.Size()%commitLeaves == 0 || wanted[read.Size()] {
				s.roots[read.Size()] = read.Tree().Root
			}
		}
		return ctx.Err()
	})
	s.tree = read.Tree()
	s.roots[s.tree.Size] = s.tree.Root
	return s, err
}

func (s *surveyed) Covers(ctx context.Context, other checkpoint.Tree) (bool, error) {
	if _, known := s.roots[other.Size]; !known && other.Size < s.tree.Size {
		again, err := survey(ctx, s.scan, other.Size)
		if err == nil && again.tree != s.tree {
			err = errChanged
		}
		if err != nil {
			return false, err
		}
		s.roots[other.Size] = again.roots[other.Size]
	}
	return other.Size <= s.tree.Size && s.roots[other.Size] == other.Root, nil
}

func (s *surveyed) Leaves(ctx context.Context, from uint64, each func([]checkpoint.Hash) error) error {
	var batch []checkpoint.Hash
	var read checkpoint.TreeBuilder
	release := func() error {
		if root, known := s.roots[read.Size()]; !known || root != read.Tree().Root {
			return errChanged
		}
		err := each(batch)
		batch = batch[:0]
		return err
	}
	err := s.scan(func(leaves []checkpoint.Hash) error {
		for _, leaf := range leaves {
			if read.Add(leaf); read.Size() > from {
				batch = append(batch, leaf)
			}
			if read.Size()%commitLeaves == 0 {
				if err := release(); err != nil {
					return err
				}
			}
		}
		return ctx.Err()
	})
	if err == nil && read.Size() != s.tree.Size {
		err = errChanged
	}
	if err != nil {
		return err
	}
	return release()
}
