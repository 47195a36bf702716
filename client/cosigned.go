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
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	witnessTimeout = 3 * time.Second
	// maxListedWitnesses is more than any policy has.
	maxListedWitnesses = 128
)

// Sighting is a checkpoint that the log or a witness showed, or why it showed none.
type Sighting struct {
	// Witness is the URL that was asked, or empty for the log.
	Witness string
	// Head is a checkpoint alone. Its cosignatures are for the caller to check.
	Head checkpoint.SignedHead
	// Err matches [context.DeadlineExceeded] for a witness that hung, and
	// [ErrRetiredKey] for a checkpoint beyond its key's handover. Head is then empty.
	Err error
	// Disowned sets such a checkpoint against the handover. It accuses nobody by itself.
	Disowned *ForkError
}

// Accuses returns a [ForkError] if one of witnesses cosigned a checkpoint that
// its key's handover leaves out. A thief of a retired key can sign one, but a log
// can also hand over at an earlier tree to be rid of leaves, and only the witnesses then remember them.
func (s Sighting) Accuses(witnesses ...checkpoint.WitnessKey) error {
	if s.Disowned == nil {
		return nil
	}
	for _, key := range witnesses {
		if _, cosigned := s.Disowned.Known.Checkpoint.Cosignature(key); cosigned {
			name, _, _ := strings.Cut(key.String(), "+")
			return fmt.Errorf("%w. Witness %.200q cosigned that head", s.Disowned, name)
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
		note, err := s.once().fetch(ctx, request{route: "checkpoint"})
		newest = append(newest, s.sighting("", checkpoint.Note(note), err))
	}
	asking.Wait()
	sightings = slices.Concat(sightings, newest, listed)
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
			return fmt.Errorf("%w. The first head came from the witness at %s", err, s.quote(sightings[at].Witness))
		}
	}
	return err
}

// dropRetired confirms the sightings one by one, and empties those that a retired key signed beyond its handover.
func (c *Client) dropRetired(ctx context.Context, sightings []Sighting) error {
	if _, err := c.Head(ctx); err != nil {
		return err // it may be the log's own head that a retired key signed
	}
	return inParallel(ctx, len(sightings), func(ctx context.Context, i int) (err error) {
		if sightings[i].Err == nil {
			_, err = c.Confirm(ctx, sightings[i].Head)
		}
		if errors.Is(err, ErrRetiredKey) {
			sightings[i], err = c.session.Load().retiredSighting(sightings[i].Witness, sightings[i].Head.Checkpoint, err), nil
		}
		return err
	})
}

// retiredSighting has no head, so that no cosignature on it can count, and does not blame the log.
func (s *session) retiredSighting(witness string, note checkpoint.Note, cause error) Sighting {
	seen := Sighting{Witness: witness, Err: retold{"a retired key signed its checkpoint, so it does not count (" + cause.Error() + ")", ErrRetiredKey}}
	identity := s.latest().identity
	head, signer, _ := identity.openSigned(checkpoint.SignedHead{Checkpoint: note}) // one that fails has the zero signer
	if handover, retired := identity.Retired(signer); retired {
		seen.Disowned = s.fork(head, asHead(handover), nil)
	}
	return seen
}

func (s *session) askListed(ctx context.Context) (sightings []Sighting) {
	answer, err := ask[wire.Witnesses](ctx, s.once(), request{route: "witnesses"})
	if err != nil {
		return []Sighting{{Err: err}}
	}
	for _, witness := range answer.Witnesses[:min(len(answer.Witnesses), maxListedWitnesses)] {
		if witness.Checkpoint != "" {
			sightings = append(sightings, s.sighting("", witness.Checkpoint, nil))
		}
	}
	return sightings
}

func (s *session) askWitness(ctx context.Context, url string) Sighting {
	base, err := serverurl.Canonical(url)
	if err != nil {
		return Sighting{Witness: url, Err: errWitnessURL}
	}
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	witness := &server{base: base, attempts: 1, http: s.http}
	note, err := witness.fetch(ctx, request{route: "." + wire.WitnessedCheckpointPath(s.identity.LogID)})
	if errors.Is(err, context.DeadlineExceeded) {
		err = retold{fmt.Sprintf("it did not answer within %v", witnessTimeout), err}
	}
	return s.sighting(url, checkpoint.Note(note), ofWitness(err))
}

var errWitnessURL = errors.New("a witness's URL must look like https://witness.example.com, with no user name, query or fragment")

// ofWitness rewords an error that [server] wrote for a log.
func ofWitness(err error) error {
	if err == nil {
		return nil
	}
	return retold{strings.NewReplacer("the log at", "the witness at", "as a log does", "as a witness does").Replace(err.Error()), err}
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
		err = fmt.Errorf("its answer is no checkpoint of this log (%s)", s.quote(err.Error()))
	}
	return Sighting{Witness: witness, Head: head, Err: err}
}

// confirmUnseen is [Client.Confirm] for opened heads, and asks nothing about those seen before.
func (c *Client) confirmUnseen(ctx context.Context, s *session, heads []checkpoint.SignedHead) error {
	unseen := slices.DeleteFunc(slices.Clone(heads), func(head checkpoint.SignedHead) bool { return s.history.prefixes.Contains(head.Tree) })
	if len(unseen) == 0 {
		return nil
	}
	if _, err := c.Confirm(ctx, unseen...); err != nil {
		return err
	}
	for _, head := range unseen {
		s.history.prefixes.Add(head.Tree, struct{}{})
	}
	return nil
}
