package follow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

const (
	retryPause = 500 * time.Millisecond
	// maxRetryPause bounds what a log may ask for with Retry-After.
	maxRetryPause = time.Minute
)

// ErrStopped reports a follower that was announced to stop while the log was out.
var ErrStopped = errors.New("stopped while waiting for the log")

// Attempts is for the client of a [Retry]. A second attempt hides a connection
// that went stale, and more would only slow the recovery.
const Attempts = 2

// Retry returns a function that repeats an exchange for as long as the log is
// unreachable or overloaded, or until stop is closed. It announces each outage and its end.
func Retry(stop <-chan struct{}, announce func(string), status *Status) func(exchange func() error) error {
	return func(exchange func() error) error {
		err := exchange()
		if !isOutage(err) {
			return err
		}
		status.outage.Store(true)
		defer status.outage.Store(false)
		announce(fmt.Sprintf("warning: %v. Trying again until it answers", err))
		for isOutage(err) {
			pause := retryPause
			if refusal, ok := errors.AsType[*remote.StatusError](err); ok {
				pause = min(max(pause, refusal.RetryAfter), maxRetryPause)
			}
			select {
			case <-stop:
				if err = exchange(); isOutage(err) {
					return ErrStopped
				}
			case <-time.After(pause):
				err = exchange()
			}
		}
		if err == nil {
			announce("the log answers again")
		}
		return err
	}
}

func isOutage(err error) bool {
	if errors.Is(err, client.ErrCheckFailed) || errors.Is(err, client.ErrNotWitnessed) || errors.Is(err, context.Canceled) {
		return false
	}
	return remote.WorthRetrying(err) || errors.Is(err, context.DeadlineExceeded)
}
