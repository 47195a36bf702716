package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/parallel"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

const witnessTimeout = 3 * time.Second

// Sighting is a checkpoint that the log or a witness showed, or why it showed none.
type Sighting struct {
	// Witness is the URL that was asked, or empty for the log.
	Witness string
	// Head is a checkpoint alone. Its cosignatures are for the caller to check.
	Head checkpoint.SignedHead
	// Err matches [context.DeadlineExceeded] for a witness that hung, and
	// [ErrRetiredKey] for a checkpoint beyond its key's handover. Head is then empty.
	Err error
	// OutsideHandover then sets that checkpoint against the handover. By itself it
	// is no fault of the log's: see [Sighting.CheckHandover].
	OutsideHandover *ForkError
}

// CheckHandover returns a [ForkError] if one of witnesses cosigned a checkpoint that its
// key's handover leaves out. A thief of a retired key can sign one, but a log can also hand
// over at an earlier tree to be rid of leaves, and only the witnesses then remember them.
// A key of the log is no witness. The cosignature's time does not matter, since a fast
// clock does not undo what the witness saw.
func (s Sighting) CheckHandover(witnesses ...checkpoint.WitnessKey) error {
	if s.OutsideHandover == nil {
		return nil
	}
	for _, key := range trust.AnyOf(witnesses, s.OutsideHandover.Log.Keys, nil).Keys() {
		if _, cosigned := s.OutsideHandover.Known.Checkpoint.Cosignature(key); cosigned {
			name, _, _ := strings.Cut(key.String(), "+")
			return fmt.Errorf("%w. Witness %.200q cosigned that head", s.OutsideHandover, name)
		}
	}
	return nil
}

// Cosigned asks, all at once, for the newest cosigned checkpoints: the log's,
// those that it has from each of its witnesses, and the one that each witness at
// witnessURLs last saw. A witness gets one request and three seconds.
//
// What cannot be had, or is not signed by the log, is a sighting's Err. A
// checkpoint that the log signed and that is not in its history is a [ForkError].
func (c *Client) Cosigned(ctx context.Context, witnessURLs ...string) ([]Sighting, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	sightings := make([]Sighting, len(witnessURLs))
	var newest, listed []Sighting
	var asking sync.WaitGroup
	for i, url := range witnessURLs {
		asking.Go(func() { sightings[i] = s.askWitness(ctx, url) })
	}
	if !s.minimal {
		asking.Go(func() { listed = s.askListed(ctx) })
		note, err := s.server.Once().Fetch(ctx, remote.Request{Route: "checkpoint"})
		newest = append(newest, s.sighting("", checkpoint.Note(note), err))
	}
	asking.Wait()
	sightings = slices.Concat(sightings, newest, listed)
	if err := s.passOverAhead(ctx, sightings); err != nil {
		return nil, err
	}
	if err := c.confirmSightings(ctx, s, sightings); err != nil {
		return nil, err
	}
	return sightings, context.Cause(ctx)
}

func (c *Client) confirmSightings(ctx context.Context, s *session, sightings []Sighting) error {
	var heads []checkpoint.SignedHead
	for _, sighting := range sightings {
		if sighting.Err == nil {
			heads = append(heads, sighting.Head)
		}
	}
	err := c.confirmUnseen(ctx, s, heads)
	if errors.Is(err, ErrRetiredKey) || (err == nil && s.latest() != s) {
		err = c.dropRetired(ctx, sightings)
	}
	if fork, ok := errors.AsType[*ForkError](err); ok {
		at := slices.IndexFunc(sightings, func(seen Sighting) bool {
			return seen.Witness != "" && seen.Err == nil && seen.Head.Tree == fork.Known.Tree
		})
		if at >= 0 {
			return fmt.Errorf("%w. The first head came from the witness at %s", err, s.server.Quote(sightings[at].Witness))
		}
	}
	return err
}

// dropRetired confirms the sightings one by one, and empties those that a retired key signed beyond its handover.
func (c *Client) dropRetired(ctx context.Context, sightings []Sighting) error {
	if _, err := c.Head(ctx); err != nil {
		return err // it may be the log's own head that a retired key signed
	}
	return parallel.Each(ctx, len(sightings), func(ctx context.Context, i int) (err error) {
		if sightings[i].Err == nil {
			_, err = c.Confirm(ctx, sightings[i].Head)
		}
		if errors.Is(err, ErrRetiredKey) {
			sightings[i], err = c.session.Load().retiredSighting(sightings[i].Witness, sightings[i].Head.Checkpoint, err), nil
		}
		return err
	})
}

// retiredSighting has no head, so that no cosignature on it can count, and is no failed check.
func (s *session) retiredSighting(witness string, note checkpoint.Note, cause error) Sighting {
	seen := Sighting{Witness: witness, Err: remedy.Reword(ErrRetiredKey, "a retired key signed its checkpoint, so it does not count (%v)", cause)}
	identity := s.latest().identity
	head, signer, _ := identity.OpenByAnyKey(checkpoint.SignedHead{Checkpoint: note}) // one that fails has the zero signer
	if handover, retired := identity.Retired(signer); retired {
		seen.OutsideHandover = &ForkError{URL: s.server.Base.String(), Log: identity, Known: head, Shown: trust.HandoverHead(handover)}
	}
	return seen
}

func (s *session) askListed(ctx context.Context) (sightings []Sighting) {
	listed, err := listWitnesses(ctx, s.server.Once())
	if err != nil {
		return []Sighting{{Err: err}}
	}
	for _, witness := range listed {
		if witness.Checkpoint != "" {
			sightings = append(sightings, s.sighting("", witness.Checkpoint, nil))
		}
	}
	return sightings
}

func (s *session) askWitness(ctx context.Context, url string) Sighting {
	witness, err := witnessAt(url, s.server.Transport)
	if err != nil {
		return Sighting{Witness: url, Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	signed, err := witness.Once().Fetch(ctx, remote.Request{Route: "." + wire.WitnessedCheckpointPath(s.identity.LogID)})
	if errors.Is(err, context.DeadlineExceeded) {
		err = remedy.Reword(err, "it did not answer within %v", witnessTimeout)
	}
	return s.sighting(url, checkpoint.Note(signed), err)
}

func (s *session) sighting(witness string, note checkpoint.Note, err error) Sighting {
	if err != nil {
		return Sighting{Witness: witness, Err: err}
	}
	head, _, err := s.identity.Open(checkpoint.SignedHead{Checkpoint: note})
	if errors.Is(err, ErrRetiredKey) {
		return s.retiredSighting(witness, note, err)
	}
	if err != nil { // not wrapped: anyone can send garbage, so it is no fault of the log's
		err = fmt.Errorf("its answer is no checkpoint of this log (%s)", s.server.Quote(err.Error()))
	}
	return Sighting{Witness: witness, Head: head, Err: err}
}
