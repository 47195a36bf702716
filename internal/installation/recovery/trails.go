package recovery

import (
	"context"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/tlog"
)

const maxTrailFaults = 20

// checkTrails requires that each trail's positions run 1, 2, 3, and that the log can find each entry again.
func checkTrails(ctx context.Context, from *tlog.Snapshot) (faults []string, err error) {
	whole, err := from.HasLateEntries(ctx)
	if err != nil {
		return nil, err
	}
	if !whole {
		faults = append(faults, `a record of kind "late-entry" is lost or changed, so a repeated append may get a second position in its trail. `+
			"Take a backup now and restore it, or move the installation: either makes these records again")
	}
	var scanner trust.TrailScanner
	err = from.Leaves(ctx, 0, func(leaves []checkpoint.Hash) error {
		scanner.Add(leaves, nil)
		return ctx.Err()
	})
	breaks := scanner.Breaks()
	for _, broken := range breaks[:min(len(breaks), maxTrailFaults)] {
		faults = append(faults, broken.Error()+". Verifiers fail that trail from there on, and no other: its issuer must go on under a new key")
	}
	if more := len(breaks) - maxTrailFaults; more > 0 {
		faults = append(faults, fmt.Sprintf("the number of broken trails is %d", len(breaks)))
	}
	return faults, err
}

// tagCount counts a log's leaves that have the tag of a marker.
type tagCount struct{ read, first, count uint64 }

func (c *tagCount) add(leaves []checkpoint.Hash) {
	for _, leaf := range leaves {
		if leaf.IsMarker() {
			if c.count++; c.count == 1 {
				c.first = c.read
			}
		}
		c.read++
	}
}

// remarks are for a log that is not known to keep trails, and so may have let its clients forge markers.
func (c *tagCount) remarks() []string {
	if c.count == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the tag of a trail's marker begins %d of its leaves, first leaf %d. Each counts as a marker here. "+
		"Unless the source kept trails, a client forged it, which adds a stray entry to a trail or breaks it: `logctl fsck` names the broken ones", c.count, c.first)}
}

// taggedRemarks goes on from an earlier pass, since nothing signs during a move's last.
func (c *copier) taggedRemarks(name string, from *tlog.Snapshot) ([]string, error) {
	if from.State.Free > 0 {
		return nil, nil
	}
	tagged := c.tagged[name]
	err := from.Leaves(c.ctx, tagged.read, func(leaves []checkpoint.Hash) error {
		tagged.add(leaves)
		return c.ctx.Err()
	})
	c.tagged[name] = tagged
	return tagged.remarks(), err
}
