// Package admin calls a log server's admin API.
package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	// A report of usage reads every tenant's store.
	timeout = 10 * time.Minute
	// maxAnswerBytes has room for the list of a million tenants.
	maxAnswerBytes = 256 << 20
)

// Client never repeats a call, since minting twice makes two tokens.
type Client struct {
	base  *url.URL
	token string
	http  http.Client
}

// New returns a client for the server whose default log is at logURL.
func New(logURL, token string) (*Client, error) {
	base, err := serverurl.Canonical(logURL)
	if err != nil {
		return nil, err
	}
	// The token goes nowhere else.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{base: base, token: token, http: http.Client{Timeout: timeout, CheckRedirect: stay}}, nil
}

// Get reads the route under /admin whose path has the given segments.
func Get[Answer any](ctx context.Context, c *Client, query url.Values, segments ...string) (Answer, error) {
	return call[Answer](ctx, c, http.MethodGet, segments, query, nil)
}

// Post sends body to such a route.
func Post[Answer, Body any](ctx context.Context, c *Client, body Body, segments ...string) (answer Answer, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	return call[Answer](ctx, c, http.MethodPost, segments, nil, encoded)
}

func call[Answer any](ctx context.Context, c *Client, method string, segments []string, query url.Values, body []byte) (answer Answer, err error) {
	target := c.base.JoinPath("admin")
	for _, segment := range segments {
		if strings.Trim(segment, ".") == "" || strings.Contains(segment, "/") {
			return answer, fmt.Errorf("%q is no tenant's name or token's hash", segment)
		}
		target = target.JoinPath(url.PathEscape(segment))
	}
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return answer, fmt.Errorf("cannot reach the log: %w", err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode != http.StatusOK {
		var refusal wire.Error
		_ = decoder.Decode(&refusal) // a proxy's error page has no message worth showing
		return answer, c.explain(response.StatusCode, refusal.Error)
	}
	if err := decoder.Decode(&answer); err != nil {
		return answer, fmt.Errorf("%s did not answer as a log does (%w): check the URL", c.base, err)
	}
	return answer, nil
}

func (c *Client) explain(status int, message string) error {
	switch {
	case status == http.StatusUnauthorized:
		return errors.New("the log refused the token: give the one that logd's --admin-token-env names")
	case message == "unknown log":
		return errors.New("there is no such tenant: `logctl admin tenants` lists them")
	case status == http.StatusNotFound && (message == "" || message == "not found"):
		return fmt.Errorf("%s has no admin API: give the server's URL, not a tenant's", c.base)
	}
	return fmt.Errorf("the log answered %d: %.400s", status, strings.ReplaceAll(cmp.Or(message, http.StatusText(status)), c.token, "[token]"))
}
