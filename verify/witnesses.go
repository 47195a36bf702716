package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// witnesses is what one run has heard from a live log's witnesses.
type witnesses struct {
	log *connection
	// urls are the witnesses to ask. One that hangs is not asked again.
	urls   []string
	waiter trust.Waiter

	asked bool
	// heads are the cosigned checkpoints, each shown to be in the log's history.
	heads []checkpoint.SignedHead
	// errs says why a witness, or under "" the log, showed no checkpoint when last asked.
	errs map[string]error
}

func newWitnesses(config Config, log *connection) *witnesses {
	w := &witnesses{log: log, urls: slices.Clone(config.WitnessURLs), waiter: trust.Waiter{Clock: config.Clock}, errs: map[string]error{}}
	if config.Policy != nil {
		for _, witness := range config.Policy.Witnesses {
			if witness.URL != "" {
				w.urls = append(w.urls, witness.URL)
			}
		}
	}
	slices.Sort(w.urls)
	w.urls = slices.Compact(w.urls)
	return w
}

// ask asks each witness, and the log for those that it has heard from.
func (w *witnesses) ask(ctx context.Context) error {
	if len(w.urls) == 0 && !w.log.trust.needsWitnesses() {
		return nil
	}
	sightings, err := w.log.Cosigned(ctx, w.urls...)
	w.asked = true
	delete(w.errs, "")
	for _, seen := range sightings {
		if err := seen.CheckHandover(w.log.trust.quorum.Keys()...); err != nil {
			return err
		}
		if seen.Err != nil {
			w.errs[seen.Witness] = seen.Err
			if errors.Is(seen.Err, context.DeadlineExceeded) {
				w.urls = slices.DeleteFunc(w.urls, func(url string) bool { return url == seen.Witness })
			}
			continue
		}
		if seen.Witness != "" {
			delete(w.errs, seen.Witness)
		}
		if !slices.ContainsFunc(w.heads, func(head checkpoint.SignedHead) bool { return head.Checkpoint == seen.Head.Checkpoint }) {
			w.heads = append(w.heads, seen.Head)
		}
	}
	if err != nil {
		return err
	}
	return w.log.followKeys(ctx) // a key that the log has handed over to meanwhile is no witness
}

// answering returns the URLs of the witnesses that know the log.
func (w *witnesses) answering(ctx context.Context) (urls []string, err error) {
	if !w.asked {
		err = w.ask(ctx)
	}
	return slices.DeleteFunc(slices.Clone(w.urls), func(url string) bool { return w.errs[url] != nil && !errors.Is(w.errs[url], client.ErrBehind) }), err
}

// await asks again until met, for as long as a run waits for a quorum.
func (w *witnesses) await(ctx context.Context, met func(*trust.Quorum) bool) error {
	t := w.log.trust
	return w.waiter.Await(ctx, func() bool { return !t.needsWitnesses() || met(t.quorum) }, func() error { return w.ask(ctx) })
}

// unanswered says why checkpoints are missing: for all who were asked, and for the witnesses alone.
func (w *witnesses) unanswered() (all, ofWitnesses []error) {
	for _, url := range slices.Sorted(maps.Keys(w.errs)) {
		err := w.errs[url]
		if url != "" {
			err = fmt.Errorf("the witness at %s showed no checkpoint to compare: %w", serverurl.WithoutUser(url), err)
			ofWitnesses = append(ofWitnesses, err)
		}
		all = append(all, err)
	}
	return all, ofWitnesses
}
