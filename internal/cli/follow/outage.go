package follow

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/receiptlog/receiptlog/client"
)

const (
	retryPause = 500 * time.Millisecond
	// maxRetryPause bounds what a log may ask for with Retry-After.
	maxRetryPause = time.Minute
)

// ErrStopped reports a follower that was told to stop while the log was out.
var ErrStopped = errors.New("stopped while waiting for the log")

// ClientConfig prepares config for [Persist].
func ClientConfig(config client.Config) client.Config {
	pool := http.DefaultTransport.(*http.Transport).Clone()
	pool.MaxIdleConnsPerHost = pool.MaxIdleConns // tiles are fetched many at a time
	// A second attempt hides a connection that went stale. More would only slow the recovery.
	config.Attempts, config.Transport = 2, markingTransport{pool}
	return config
}

// Persist returns a function that repeats an exchange for as long as the log is
// unreachable or overloaded, or until stop is closed. It notes each outage and its end.
func Persist(stop <-chan struct{}, note func(string)) func(exchange func() error) error {
	return func(exchange func() error) error {
		err := exchange()
		if !isOutage(err) {
			return err
		}
		note(fmt.Sprintf("warning: %v. Trying again until it answers", err))
		for isOutage(err) {
			pause := retryPause
			if asked, ok := errors.AsType[*backoff.RetryAfterError](err); ok {
				pause = min(max(pause, asked.Duration), maxRetryPause)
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
			note("the log answers again")
		}
		return err
	}
}

func isOutage(err error) bool {
	if errors.Is(err, client.ErrCheckFailed) || errors.Is(err, client.ErrNotWitnessed) || errors.Is(err, context.Canceled) {
		return false
	}
	if status, ok := errors.AsType[*client.StatusError](err); ok {
		return status.Code >= 500 || status.Code == http.StatusTooManyRequests || status.Code == http.StatusRequestTimeout
	}
	return errors.As(err, new(networkError)) || errors.Is(err, context.DeadlineExceeded)
}

// networkError is any failure to get an answer. The standard library's have no common type.
type networkError struct{ error }

func (e networkError) Unwrap() error { return e.error }

type markingTransport struct{ next http.RoundTripper }

func (t markingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	switch {
	case err == nil:
		response.Body = markingBody{response.Body}
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(tls.RecordHeaderError)): // waiting will not help
	default:
		err = networkError{err}
	}
	return response, err
}

type markingBody struct{ io.ReadCloser }

func (b markingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = networkError{err}
	}
	return n, err
}
