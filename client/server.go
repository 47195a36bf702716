package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	defaultAttempts = 5
	attemptTimeout  = 15 * time.Second
	retryWindow     = 30 * time.Second
	firstPause      = 100 * time.Millisecond
	maxRedirects    = 3
	idleConnections = 256
	// The largest honest answer, a full lookup, is about 1.3 MB.
	maxAnswerBytes  = 4 << 20
	maxMessageRunes = 400
)

var errNotALog = errors.New("as a log does")

// server makes the HTTP requests. It checks nothing of what answers say.
// Every request may be repeated: a repeated leaf gets its first index.
type server struct {
	base     *url.URL
	token    string
	attempts uint
	http     *http.Client
}

type request struct {
	// route is relative to the log's URL, or to its origin if it starts with a slash.
	route string
	// body makes the request a POST.
	body      any
	withToken bool
	// uncached has any cache on the way ask the log again.
	uncached bool
}

func newServer(base *url.URL, token string, attempts uint, transport http.RoundTripper) *server {
	if standard, ok := http.DefaultTransport.(*http.Transport); ok && transport == nil {
		pooled := standard.Clone()
		pooled.MaxIdleConns, pooled.MaxIdleConnsPerHost = idleConnections, idleConnections
		transport = pooled
	}
	return &server{base: base, token: token, attempts: attempts, http: &http.Client{
		Transport: transport, Timeout: attemptTimeout, CheckRedirect: stayAtOrigin,
	}}
}

// stayAtOrigin takes no key from another host or over plain HTTP. The token is
// never redirected at all: other paths of the origin may be someone else's.
func stayAtOrigin(next *http.Request, via []*http.Request) error {
	first := via[0]
	sameOrigin := next.URL.Scheme == first.URL.Scheme && next.URL.Host == first.URL.Host
	if !sameOrigin || len(via) > maxRedirects || next.Method != first.Method || first.Header.Get("Authorization") != "" {
		return http.ErrUseLastResponse
	}
	return nil
}

// ask makes a request whose answer is the JSON of an Answer.
func ask[Answer any](ctx context.Context, s *server, r request) (answer Answer, err error) {
	body, err := s.fetch(ctx, r)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%s did not answer %s %w (%s): check the URL", s.base, r.route, errNotALog, s.quote(err.Error()))
	}
	return answer, nil
}

// notServed reports whether err shows that the server has no such route.
func notServed(err error) bool {
	status, refused := errors.AsType[*StatusError](err)
	return errors.Is(err, errNotALog) || (refused && !worthRetrying(status.Code))
}

func worthRetrying(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func (s *server) fetch(ctx context.Context, r request) ([]byte, error) {
	target, err := s.base.Parse(r.route)
	if err != nil {
		return nil, err
	}
	var body []byte
	if r.body != nil {
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxInterval = firstPause, 2, retryWindow/10
	return backoff.Retry(ctx, func() ([]byte, error) { return s.attempt(ctx, target.String(), body, r) },
		backoff.WithBackOff(pauses), backoff.WithMaxTries(s.attempts), backoff.WithMaxElapsedTime(retryWindow))
}

func (s *server) attempt(ctx context.Context, target string, body []byte, r request) ([]byte, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.uncached {
		req.Header.Set("Cache-Control", "no-cache")
	}
	if r.withToken && s.token != "" {
		req.Header.Set("Authorization", "Bearer "+s.token)
	}
	resp, err := s.http.Do(req)
	if err != nil {
		return nil, s.unreachable(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return nil, s.unreachable(err)
	case resp.StatusCode/100 != 2:
		return nil, s.refusal(target, resp, answer)
	case len(answer) > maxAnswerBytes:
		return nil, backoff.Permanent(fmt.Errorf("%s sent more than %d MiB, which no log's answer needs", target, maxAnswerBytes>>20))
	}
	return answer, nil
}

// retold is an error with a message that is safe to print.
type retold struct {
	message string
	cause   error
}

func (e retold) Error() string { return e.message }
func (e retold) Unwrap() error { return e.cause }

func (s *server) unreachable(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	err = retold{fmt.Sprintf("cannot reach the log at %s: %s", s.base, s.quote(err.Error())), err}
	if _, badCertificate := errors.AsType[*tls.CertificateVerificationError](err); badCertificate || errors.Is(err, http.ErrSchemeMismatch) {
		return backoff.Permanent(err)
	}
	return err
}

// refusal turns a failing status into an error that tells backoff whether and when to try again.
func (s *server) refusal(target string, resp *http.Response, answer []byte) error {
	var body wire.Error
	_ = json.Unmarshal(answer, &body) // a proxy's error page has no message worth showing
	status := &StatusError{URL: target, Code: resp.StatusCode, Message: s.quote(body.Error), stopped: body.Stopped}
	if c := body.Conflict; c != nil && resp.StatusCode == http.StatusConflict {
		status.conflict = &SlotError{Entry: c.Entry, Slot: c.Slot, Holds: c.Holds}
	}
	if to := resp.Header.Get("Location"); to != "" && resp.StatusCode/100 == 3 {
		status.Message = "it redirects to " + s.quote(to) + ", which is not followed: if the log has moved, give its new URL"
	}
	if !worthRetrying(resp.StatusCode) {
		return backoff.Permanent(status)
	}
	if wait := retryAfter(resp.Header.Get("Retry-After")); wait > 0 {
		message := fmt.Sprintf("%v (it asks to wait %v)", status, wait.Round(time.Second))
		return retold{message, errors.Join(status, &backoff.RetryAfterError{Duration: wait})}
	}
	return status
}

// retryAfter reads seconds or a date. Anything else gives a wait that is not positive.
func retryAfter(header string) time.Duration {
	const longest = 365 * 24 * time.Hour // leaves room to add to it
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longest)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(time.Until(date), longest)
	}
	return 0
}

// quote prepares a server's words for an error message.
func (s *server) quote(text string) string {
	if s.token != "" {
		text = strings.ReplaceAll(text, s.token, "[token]")
	}
	return printable.Line(fmt.Sprintf("%.*s", maxMessageRunes, text))
}
