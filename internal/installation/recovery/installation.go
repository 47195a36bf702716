package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/internal/installation/database"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// The kinds of source, which are stored in an unfinished log's stop.
const (
	wholeSource  = "an installation"
	singleSource = "one log of an installation"
)

// copier copies logs from one database to another.
type copier struct {
	Import
	ctx      context.Context
	from, to *database.Database
	// id ties a move's source to its one destination.
	id string
	// fencing is set for the last pass of a move.
	fencing bool
	results []Result
}

func (j Import) installation(ctx context.Context) ([]Result, error) {
	c := &copier{Import: j, ctx: ctx}
	run := func(from *database.Database) error {
		c.from = from
		if state, err := stateIfListed(ctx, from, j.name()); err != nil {
			return err
		} else if state == nil {
			return fmt.Errorf("the source has no log %s", j.name())
		}
		return j.To.write(ctx, func(to *database.Database) error {
			if c.to = to; j.Tenant != "" {
				return c.single()
			}
			return c.whole()
		})
	}
	var err error
	if j.Move {
		err = j.From.amend(ctx, run)
	} else {
		err = j.From.read(ctx, "stop its logd first, or import a backup of it", run)
	}
	return c.results, err
}

func (c *copier) single() error {
	stored, err := stateOf(c.ctx, c.to, c.Tenant)
	if err != nil {
		return fmt.Errorf("%w. Move the damaged log.db and index/ aside first", err)
	}
	if stored != nil && !isUnfinished(stored) {
		return fmt.Errorf("log %s exists here, and only a mirror may add to it: import into an empty place", c.Tenant)
	}
	return c.log(c.Tenant, singleSource, adopter(c.to, c.Tenant), (*filler).finish)
}

// whole finishes the default log last, since no logd starts without it.
func (c *copier) whole() error {
	if err := c.begin(); err != nil {
		return err
	}
	if c.Move {
		// The source signs on until nearly all is copied, so a failure so far costs nothing.
		if err := c.pass(doNothing); err != nil {
			return err
		}
		c.fencing = true
	}
	err := c.pass((*filler).finish)
	if err != nil && c.fencing {
		return fmt.Errorf("%w. The source may have stopped signing already: run the same command again", err)
	}
	return err
}

// begin requires a destination that is empty, or that an earlier run left.
func (c *copier) begin() error {
	names, err := c.to.Logs(c.ctx)
	for i := 0; err == nil && i < len(names) && c.id == ""; i++ {
		err = c.to.Read(c.ctx, names[i], func(store storage.Store, state storage.State) error {
			if i > 0 || !isUnfinished(&state) || state.Stop.Source != wholeSource {
				return fmt.Errorf("the destination holds log %s already: import into a new directory or an empty database", resultOf("", state).Head.LogID)
			}
			earlier, err := readMove(c.ctx, store)
			c.id = earlier.ID
			return err
		})
	}
	if err != nil {
		return err
	}
	if c.id == "" {
		c.id = rand.Text()
	}
	if !c.Move {
		return nil
	}
	return c.from.Read(c.ctx, database.DefaultLog, func(store storage.Store, state storage.State) error {
		_, err := stopBeforeMove(c.ctx, store, state, c.id)
		return err
	})
}

// pass lists the tenants after their register has been copied, so that none with a tree is left out.
func (c *copier) pass(end func(main *filler) error) error {
	c.results = nil
	return c.log(database.DefaultLog, wholeSource, doNothing, func(main *filler) error {
		if err := main.flush(); err != nil {
			return err
		}
		names, err := c.from.Logs(c.ctx)
		for i := 1; err == nil && i < len(names); i++ {
			err = c.log(names[i], wholeSource, doNothing, (*filler).finish)
		}
		if err != nil {
			return err
		}
		return end(main)
	})
}

// log copies what the destination lacks of one log, and leaves the last commit to end.
func (c *copier) log(name, source string, begin, end func(*filler) error) error {
	var tooLate error // an error of end's may be about another log
	err := c.from.Read(c.ctx, name, func(from storage.Store, state storage.State) error {
		f := &filler{ctx: c.ctx, source: source}
		snapshot, err := c.prepare(f, name, from, state)
		if err != nil {
			return err
		}
		c.results = append(c.results, resultOf(name, f.goal))
		return c.to.With(name, func(to storage.Store) error {
			f.store = to
			if err := f.load(); err != nil {
				return err
			}
			if err := f.takeLeaves(snapshot, begin); err != nil {
				return err
			}
			if err := snapshot.Records(c.ctx, f.Record); err != nil {
				return err
			}
			tooLate = end(f)
			return nil
		})
	})
	if err != nil {
		return errors.Join(fmt.Errorf("log %s: %w", name, err), tooLate)
	}
	return tooLate
}

// prepare sets the filler's goal, and returns what leads to it.
func (c *copier) prepare(f *filler, name string, from storage.Store, state storage.State) (_ *tlog.Snapshot, err error) {
	switch {
	case isUnfinished(&state):
		return nil, fmt.Errorf("in the source, %s", state.Stop.Reason)
	case c.fencing:
		f.goal, err = fence(c.ctx, from, c.From.files().LastSignedFile(name), c.id)
	default:
		f.goal, f.records = state, signedBefore(state.Stop)
		f.goal.Stop = stopForCopy(state.Stop)
		err = requireSound(c.ctx, from, state)
	}
	if err != nil {
		return nil, err
	}
	if name == database.DefaultLog && c.id != "" {
		f.records = append(f.records, move{ID: c.id}.record())
	}
	return tlog.ReadSnapshot(c.ctx, from, f.goal)
}
