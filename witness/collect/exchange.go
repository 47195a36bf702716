package collect

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	// maxAnswerBytes has room for a hundred handovers, or forty ML-DSA signatures.
	maxAnswerBytes = 128 << 10
	// maxConflicts allows for learning a witness's size, and for races lost to its own polls.
	maxConflicts = 4
)

var (
	errKeyUnknown   = errors.New("its key could not be learnt")
	errOtherHistory = errors.New("it claims to have cosigned another history")
	// errPast is no failure: a witness that also polls the log may get ahead of a round.
	errPast = errors.New("it has cosigned a later checkpoint")
	// errSpent is no failure either, and must not delay a larger tree, for which our witness has another allowance.
	errSpent = fmt.Errorf("%w, or this one as often as it will", errPast)
)

// exchange is one conversation with a witness. It updates its own copy of the peer.
type exchange struct {
	Config
	*peer
}

// offer returns the witness's cosignature on view's checkpoint.
func (e exchange) offer(ctx context.Context, view *tlog.View) (_ checkpoint.Cosignature, err error) {
	e.spent, e.overtaken = 0, false
	if err := e.learnKey(ctx); err != nil {
		return checkpoint.Cosignature{}, err
	}
	if err := e.sendHandovers(ctx, view); err != nil {
		return checkpoint.Cosignature{}, err
	}
	if e.size == view.Tree.Size && time.Now().Before(e.unchangedAt) {
		return checkpoint.Cosignature{}, errSpent
	}
	for conflicts := 0; e.size <= view.Tree.Size; {
		if conflicts == maxConflicts {
			return checkpoint.Cosignature{}, errors.New("it names another size each time")
		}
		known := e.size
		lines, err := e.addCheckpoint(ctx, view)
		if err == nil {
			return e.cosignature(view, string(lines))
		}
		if refusal, refused := errors.AsType[*remote.StatusError](err); refused {
			err = e.readRefusal(ctx, view, refusal)
		}
		if err != nil {
			return checkpoint.Cosignature{}, err
		}
		// Any number of other nodes may get in first, which is no fault of the witness.
		if !e.Log.Shared() || e.size < known {
			conflicts++
		}
	}
	return checkpoint.Cosignature{}, errPast
}

func (e exchange) learnKey(ctx context.Context) (err error) {
	if e.key.String() != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	if e.key, err = e.LearnKey(ctx, e.url); err != nil {
		e.nextAt = time.Now().Add(e.pace())
		return fmt.Errorf("%w: %w", errKeyUnknown, err)
	}
	return nil
}

// readRefusal returns nil if the checkpoint is to be sent again, as when the witness has named another size to prove from.
func (e exchange) readRefusal(ctx context.Context, view *tlog.View, refusal *remote.StatusError) error {
	switch status := refusal.Code; {
	case status == http.StatusTooManyRequests && refusal.Header.Get(wire.PaceHeader) != "" && e.size == view.Tree.Size:
		e.unchangedAt = time.Now().Add(min(cmp.Or(refusal.RetryAfter, firstRefusalPause), longestWait))
		return errSpent
	case asksToWait(refusal):
	case status == http.StatusConflict:
		if size, err := strconv.ParseUint(strings.TrimSpace(string(refusal.Body)), 10, 64); err == nil {
			return e.learnSize(ctx, size)
		}
	case (status == http.StatusUnprocessableEntity || status == http.StatusForbidden) && e.precedesHandover(ctx, view):
		return errPast
	case status == http.StatusUnprocessableEntity:
		return e.dispute(ctx, fmt.Sprintf("its tree of %d leaves is not this log's", e.size))
	case status == http.StatusForbidden:
		e.handoversSent = 0 // it may have lost its state
		return e.explainDistrust(ctx, refusal)
	case status == http.StatusNotFound && e.Tenant != "" && e.awaitsEnrolment(refusal) && e.server.Header == nil:
		e.server.Header = http.Header{wire.TenantHeader: {e.Tenant}} // it may take on the server's tenants by itself
		return nil
	case status == http.StatusNotFound:
		return remedy.Reword(refusal, "it does not know this log (404): its operator must add the log's verifier key")
	}
	return remedy.Reword(refusal, "it answered %d %.100q", refusal.Code, refusal.Body)
}

// precedesHandover reports whether view is from before the last handover. A
// witness that knows of that, perhaps from another node, refuses view.
func (e exchange) precedesHandover(ctx context.Context, view *tlog.View) bool {
	_ = e.Log.Refresh(ctx) // on a failure, what this node knows must do
	return precedes(view, e.Log.Keys())
}

func precedes(view *tlog.View, keys tlog.Keys) bool {
	if len(keys.Handovers) == 0 {
		return false
	}
	_, _, older := view.Checkpoint.Open(view.LogID, keys.Current)
	return older != nil || view.Tree.Size < keys.Handovers[len(keys.Handovers)-1].Tree.Size
}

func (e exchange) addCheckpoint(ctx context.Context, view *tlog.View) ([]byte, error) {
	proof, err := view.Consistency(ctx, e.size, view.Tree.Size)
	if err != nil {
		return nil, errors.New("the log could not read the proof for it")
	}
	return e.send(ctx, proof, view.Checkpoint)
}

func (e exchange) send(ctx context.Context, proof []checkpoint.Hash, signed checkpoint.Note) ([]byte, error) {
	request := fmt.Appendf(nil, "old %d\n", e.size)
	for _, hash := range proof {
		request = append(base64.StdEncoding.AppendEncode(request, hash[:]), '\n')
	}
	request = append(append(request, '\n'), signed...)
	return e.call(ctx, remote.Request{Route: "." + wire.AddCheckpointPath, Text: request, Idempotent: true})
}

func (e exchange) cosignature(view *tlog.View, lines string) (checkpoint.Cosignature, error) {
	// After a blank line, a signature would be checked against a longer text than the checkpoint.
	cosignature, valid := (view.Checkpoint + checkpoint.Note(lines)).Cosignature(e.key)
	if !valid || strings.Contains("\n"+lines, "\n\n") {
		return checkpoint.Cosignature{}, errors.New("its answer has no valid cosignature by the key that the log has for it")
	}
	e.size = view.Tree.Size
	return cosignature, nil
}

// learnSize takes the size of the witness's last checkpoint, which a 409 gives.
func (e exchange) learnSize(ctx context.Context, size uint64) error {
	// Another node may have shown it a later checkpoint.
	if size > e.Log.View().Tree.Size && e.Log.Refresh(ctx) != nil {
		return errors.New("it is ahead of this node, which cannot read its store")
	}
	switch own := e.Log.View().Tree.Size; {
	case size > own:
		return e.dispute(ctx, fmt.Sprintf("it says %d leaves, and the log has %d", size, own))
	case size == e.size: // earlier drafts of the protocol answer so for another root
		return e.dispute(ctx, fmt.Sprintf("its tree of %d leaves is not this log's", size))
	}
	e.size, e.overtaken = size, true
	return nil
}

// dispute asks the witness to back its claim with a checkpoint that the log signed.
func (e exchange) dispute(ctx context.Context, claim string) error {
	seen, err := e.call(ctx, remote.Request{Route: "." + wire.WitnessedCheckpointPath(e.Log.ID())})
	if err == nil && errors.Is(e.Log.CheckSeen(ctx, fmt.Sprintf("witness %q", e.name), checkpoint.Note(seen)), tlog.ErrStopped) {
		return fmt.Errorf("%w: %s, and it shows the log's signature", errOtherHistory, claim)
	}
	return fmt.Errorf("%w: %s, but it shows no signature of the log's on that", errOtherHistory, claim)
}

// explainDistrust finds out whether the witness refuses the log's key because that key is retired.
func (e exchange) explainDistrust(ctx context.Context, refusal error) error {
	var followed wire.Handovers
	// Most witnesses have no such route.
	if !e.strange {
		body, _ := e.call(ctx, remote.Request{Route: "." + wire.FollowedHandoversPath(e.Log.ID())})
		_ = json.Unmarshal(body, &followed)
	}
	for _, handover := range followed.Handovers {
		if errors.Is(e.Log.CheckRetired(ctx, fmt.Sprintf("witness %q", e.name), handover), tlog.ErrStopped) {
			return fmt.Errorf("%w: it shows that the log's key has handed over", errOtherHistory)
		}
	}
	return remedy.Reword(refusal, "it does not trust the log's key (403): its operator must add the log's verifier key")
}

// sendHandovers tells the witness of each rotation before the new key's first
// checkpoint. One that was given the new key by hand would otherwise go on trusting the old.
func (e exchange) sendHandovers(ctx context.Context, view *tlog.View) error {
	keys := e.Log.Keys()
	if e.handoversSent == len(keys.Handovers) || precedes(view, keys) {
		return nil
	}
	body := wire.Handovers{Handovers: trust.Envelopes(keys.Handovers)}
	_, err := e.call(ctx, remote.Request{Route: "." + wire.HandoverPath, JSON: body, Idempotent: true})
	if asksToWait(err) {
		return remedy.Reword(err, "it answered %d to the log's handovers", remote.Status(err))
	}
	if err != nil && remote.Status(err) == 0 {
		return err
	}
	// A lasting refusal is final too: most witnesses have no such route.
	if err == nil || remote.NotServed(err) {
		e.handoversSent = len(keys.Handovers)
	}
	return nil
}
