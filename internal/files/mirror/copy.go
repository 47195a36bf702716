package mirror

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Copy is what a mirror holds of a log. Its keys are not checked against any that are trusted.
type Copy struct {
	// Head is the newest whose leaves are all there.
	Head checkpoint.SignedHead
	// Later is a head whose leaves the monitor had not all read, or nil.
	Later     *checkpoint.SignedHead
	Keys      []checkpoint.PublicKey
	Handovers []checkpoint.Handover
	tiles     tileDir
}

// Exists reports whether a monitor keeps its copy in dir.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, mirrorFile))
	return err == nil
}

// Read takes no lock, so a running monitor may make [Copy.Leaves] fail.
func Read(dir string) (*Copy, error) {
	p, err := readProgress(filepath.Join(dir, mirrorFile))
	if err != nil {
		return nil, err
	}
	if p.Checkpoint == "" {
		return nil, errors.New("the mirror holds no whole tree: its monitor never finished a pass")
	}
	c := &Copy{Keys: p.Keys, tiles: tileDir(dir)}
	for i, signed := range p.heads() {
		head, err := p.open(signed)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			c.Head = head
		} else {
			c.Later = &head
		}
	}
	for i, envelope := range p.Handovers {
		handover, err := envelope.OpenHandover()
		if err != nil {
			return nil, fmt.Errorf("the mirror's handover %d: %w", i, err)
		}
		c.Handovers = append(c.Handovers, handover)
	}
	return c, nil
}

// Leaves passes each the leaves of Head, unchecked, a tile at a time.
func (c *Copy) Leaves(each func([]checkpoint.Hash) error) error {
	var stopped error
	err := c.tiles.each(0, c.Head.Tree.Size, func(leaves []checkpoint.Hash) error {
		stopped = each(leaves)
		return stopped
	})
	if err != nil && stopped == nil {
		return fmt.Errorf("%w: if a monitor is using the mirror, stop it and try again", err)
	}
	return err
}
