// Package follow logs receipts as they are written. It keeps nothing on disk:
// the files and the log are its state, so it may be killed at any moment.
package follow

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/parallel"
	"github.com/receiptlog/receiptlog/internal/cli/submit"
	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	pollInterval = 200 * time.Millisecond
	// maxSingleBytes spares a second parse of each version of a long list.
	maxSingleBytes = 64 << 10
)

// Config says what to follow, and who is announced.
type Config struct {
	Paths     []string
	Reader    *receipt.Reader
	Submitter *submit.Submitter
	// Outputs are never logged, since each line about one would change it again.
	Outputs []fs.FileInfo
	// Report gets each outcome that is new, and Announce any other message.
	Report   func(submit.Outcome)
	Announce func(text string)
}

type follower struct {
	Config
	watcher  *watcher
	reporter *reporter
	// unwitnessed says that a lack of witnesses has been announced.
	unwitnessed bool
}

// Run follows until stop is closed, and then makes a last pass. Ending ctx cuts that short.
func Run(ctx context.Context, stop <-chan struct{}, config Config) error {
	f := &follower{Config: config, watcher: newWatcher(config.Paths, config.Outputs, config.Announce), reporter: newReporter(config.Report)}
	defer f.reporter.reportGaps(0)
	if err := f.pass(ctx, quietPerPoll); err != nil {
		return err
	}
	f.reporter.caughtUp = true
	f.Announce("following " + strings.Join(config.Paths, ", "))
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return f.pass(ctx, math.MaxInt)
		case <-ticker.C:
			if err := f.pass(ctx, quietPerPoll); err != nil {
				return err
			}
		}
	}
}

func (f *follower) pass(ctx context.Context, quietLimit int) error {
	began := time.Now()
	due := f.watcher.poll(began, quietLimit)
	err := read(ctx, due, f.Reader, func(batch []intake.File) error {
		return f.submit(ctx, slices.DeleteFunc(batch, f.isUnfinished))
	})
	if err != nil {
		return err
	}
	finishSingles(due)
	f.reporter.reportGaps(settleTime + time.Since(began))
	return f.retryWitnesses(ctx)
}

// read works in the background, since the reading of a large database cannot be interrupted.
func read(ctx context.Context, due []*entry, reader *receipt.Reader, each func([]intake.File) error) error {
	files := make([]intake.File, len(due))
	for i, e := range due {
		files[i] = intake.Found(e.path, e.info, e.err)
		files[i].InDirectory = !e.named
		e.content = growing // a file of chained receipts is in no batch
	}
	batches := make(chan []intake.File)
	go func() {
		for batch := range intake.Batches(slices.Values(files), reader, nil) {
			select {
			case batches <- batch:
			case <-ctx.Done():
				return
			}
		}
		close(batches)
	}()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case batch, more := <-batches:
			if !more {
				return nil
			}
			if err := each(batch); err != nil {
				return err
			}
		}
	}
}

// finishSingles marks the files that hold just one receipt of a chain, so that not every poll looks at them.
func finishSingles(due []*entry) {
	parallel.OnAllCores(len(due), func(i int) {
		if e := due[i]; e.content == growing && e.walPath == "" && e.info.Size() < maxSingleBytes && receipt.IsLone(e.path) {
			e.content = finished
		}
	})
}

// isUnfinished records what a file was found to be, and reports whether it may be half written.
func (f *follower) isUnfinished(file intake.File) bool {
	if file.Err == nil && file.Items[0].Chain != nil {
		return false
	}
	e := f.watcher.entries[file.Path]
	switch {
	case errors.Is(file.Err, receipt.ErrEmpty):
		return true
	case errors.Is(file.Err, receipt.ErrIncomplete):
		if e.settled {
			f.watcher.announceOnce(e, "waiting for the rest of "+e.path)
		}
		return true
	case file.Err != nil:
		if e.content = faulty; e.keepsFault(file.Err, time.Now()) {
			return false
		}
	case file.Items[0].ByLines():
		return file.Items[0].Lines.Finished == 0
	case file.Items[0].Format == receipt.Plain:
		e.content = plainFile
	default:
		e.content = finished
		return false
	}
	// It may have changed between the poll and the reading.
	info, _ := e.stat()
	_, differs := e.differs(info)
	return !e.settled || differs || file.Err == nil && info.Size() == 0
}

func (f *follower) submit(ctx context.Context, batch []intake.File) error {
	if len(batch) == 0 {
		return nil
	}
	outcomes, err := f.Submitter.Submit(ctx, batch)
	for _, outcome := range outcomes {
		f.reporter.add(outcome)
	}
	return err
}

func (f *follower) retryWitnesses(ctx context.Context) error {
	err := f.Submitter.RetryWitnesses(ctx)
	switch lack := f.Submitter.Unwitnessed(); {
	case lack != nil && !f.unwitnessed:
		f.Announce("warning: " + lack.Error() + ". Logging goes on, and the witnesses are tried again until they answer")
	case lack == nil && f.unwitnessed:
		f.Announce("the witnesses have caught up")
	}
	f.unwitnessed = f.Submitter.Unwitnessed() != nil
	return err
}
