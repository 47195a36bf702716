// Package record gives each of an agent's tool calls a receipt, which is logged before the call may run,
// and another for its result. It stands between an MCP client and its server, or is a Claude Code hook.
package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/cli/submit"
	"github.com/receiptlog/receiptlog/receipt/issue"
)

// Config says who signs, and where the receipts go. Only Clock may be nil.
type Config struct {
	Key  *checkpoint.PrivateKey
	Path string
	// Open contacts the log. It is called until it succeeds.
	Open func(context.Context) (*submit.Submitter, error)
	// LogOptional lets a call run if its receipt is in the file, but cannot be logged.
	LogOptional bool
	// Timeout bounds a call's wait for the log, and for the file's lock.
	Timeout time.Duration
	// Clock dates the receipts, and paces the tries after a failure.
	Clock clock.Clock
	// Explain words an error for the user, and Warn shows one that stops no call.
	Explain func(error) string
	Warn    func(error)
}

// recorder is safe for concurrent use.
type recorder struct {
	config Config
	file   *file
	sender *sender
	// fault is why the last exchange with the log failed, or nil.
	fault atomic.Pointer[logError]
	// failed wakes [recorder.retry].
	failed chan struct{}
}

// newRecorder makes the file, or checks that its chain is the key's. It does not contact the log.
func newRecorder(config Config) (*recorder, error) {
	config.Clock = clock.OrSystem(config.Clock)
	f := &file{path: config.Path, issuer: issue.New(config.Key), clock: config.Clock, wait: config.Timeout, warn: config.Warn, turn: make(turn, 1)}
	if err := disk.MakeDir(filepath.Dir(f.path)); err != nil {
		return nil, err
	}
	r := &recorder{config: config, file: f, sender: &sender{file: f, open: config.Open, turn: make(turn, 1)}, failed: make(chan struct{}, 1)}
	f.overdue, f.moved = func() { r.flush(context.Background()) }, func(tail span) { r.sender.noteMoved(tail) }
	_, _, err := f.readLast()
	return r, err
}

// begin returns nil only if the calls may run.
func (r *recorder) begin(calls ...issue.Call) error {
	events := make([]issue.Event, len(calls))
	for i, call := range calls {
		events[i] = issue.Event{Call: call, Status: issue.Pending}
	}
	err := r.add(r.draft(events...), !r.config.LogOptional, true)
	if !isLogError(err) {
		return err
	}
	if r.config.LogOptional {
		return nil
	}
	r.refuse("its receipt could not be logged", calls...)
	return err
}

// refuse gives receipts to calls that will not run. The reason is written in clear.
func (r *recorder) refuse(reason string, calls ...issue.Call) {
	events := make([]issue.Event, len(calls))
	for i, call := range calls {
		events[i] = issue.Event{Call: call, Status: issue.Failure, Error: "refused by the recorder: " + reason}
	}
	r.end(events...)
}

// end records what has happened already, so a fault is only a warning.
func (r *recorder) end(events ...issue.Event) { r.warnIfLost(r.add(r.draft(events...), false, false)) }

// endSoon is end for results, whose client waits. It returns once they are in the file.
func (r *recorder) endSoon(events ...issue.Event) {
	if drafts := r.draft(events...); len(drafts) > 0 && r.file.appendSoon(drafts) != nil {
		r.warnIfLost(r.add(drafts, false, false))
	}
}

// flush logs what endSoon has left, unless a call has taken it along.
func (r *recorder) flush(ctx context.Context) {
	added, err := r.file.flush(ctx)
	if err == nil && len(added.links) > 0 {
		ctx, cancel := context.WithTimeoutCause(ctx, r.config.Timeout/5, errHung)
		defer cancel()
		err = r.note(r.sender.send(ctx, added, false))
	}
	r.warnIfLost(err)
}

// warnIfLost is silent about the log's faults, after which the receipts are tried again.
func (r *recorder) warnIfLost(err error) {
	if err != nil && !isLogError(err) {
		r.config.Warn(fmt.Errorf("the end of a call has no receipt in the log: %w", err))
	}
}

func (r *recorder) draft(events ...issue.Event) []issue.Draft {
	drafts := make([]issue.Draft, len(events))
	for i, event := range events {
		drafts[i] = r.file.issuer.Draft(event)
	}
	return drafts
}

var errHung = errors.New("the log did not answer in time")

// add writes receipts and logs them. A [logError] means that they are in the file. If the log is
// not needed it gets little time, and none while it is failing. await is as for [sender.send].
func (r *recorder) add(drafts []issue.Draft, needed, await bool) error {
	if len(drafts) == 0 {
		return nil
	}
	patience := r.config.Timeout
	fault := r.fault.Load()
	if fault != nil && !needed {
		_, err := r.file.append(drafts, true)
		return cmp.Or(err, r.note(*fault))
	}
	if !needed || fault != nil && errors.Is(fault, errHung) { // or calls that queue up would each wait in full
		patience /= 5
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errHung)
	defer cancel()
	var unlogged error
	added, err := r.file.append(drafts, false)
	if errors.Is(err, errUnchecked) {
		err = r.note(r.sender.catchUp(ctx))
		if err == nil || isLogError(err) {
			unlogged = err
			added, err = r.file.append(drafts, true)
		}
	}
	if err != nil || unlogged != nil {
		return cmp.Or(err, r.note(unlogged))
	}
	return r.note(r.sender.send(ctx, added, await))
}

// note returns the result of an exchange, and has a failed one tried again.
func (r *recorder) note(err error) error {
	fault, away := errors.AsType[logError](err)
	if !away {
		r.fault.Store(nil)
		return err
	}
	if r.fault.Swap(&fault) == nil {
		r.config.Warn(fmt.Errorf("receipts wait in %s until they can be logged: %w", r.file.path, err))
	}
	select {
	case r.failed <- struct{}{}:
	default:
	}
	return err
}

func (r *recorder) catchUp(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errHung)
	defer cancel()
	return r.sender.catchUp(ctx)
}

// retry logs the backlog at the start and after each failure, until ctx is done.
func (r *recorder) retry(ctx context.Context) {
	for {
		err := r.catchUp(ctx, r.config.Timeout)
		if ctx.Err() != nil {
			return
		}
		if r.note(err) != nil && !isLogError(err) {
			r.config.Warn(err)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.failed:
		}
		if r.config.Clock.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

// remember keeps the log's newest head, so that later runs can hold it to that.
func (r *recorder) remember() {
	ctx, cancel := context.WithTimeoutCause(context.Background(), r.config.Timeout/5, errHung)
	defer cancel()
	if err := r.sender.remember(ctx); err != nil {
		r.config.Warn(err)
	}
}

// finish makes a last try at the backlog.
func (r *recorder) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.config.Timeout/5, errHung)
	defer cancel()
	r.flush(ctx)
	if err := r.sender.catchUp(ctx); err != nil {
		r.config.Warn(fmt.Errorf("%s may have receipts that are not logged, until the next run or logctl submit: %w", r.file.path, err))
	}
	r.remember()
}
