package witness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust/forkproof"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	fetchTimeout = 10 * time.Second
	maxRedirects = 3
)

var (
	tenantPath = regexp.MustCompile(`/t/([A-Za-z0-9_.-]+)/$`)
	errNotJSON = errors.New("the answer is not a log's")
)

// source makes the requests to a polled log. It checks no signature.
type source struct {
	base   *url.URL
	client *http.Client
}

func newClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
		Timeout:   fetchTimeout,
		// A log must not send the witness to another host, or to plain HTTP.
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > maxRedirects {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// tenant is what agent-custody's tools call the log.
func (s source) tenant() string {
	if match := tenantPath.FindStringSubmatch(s.base.Path); match != nil {
		return match[1]
	}
	return "default"
}

type statusError struct {
	url  string
	code int
}

func (e statusError) Error() string {
	return fmt.Sprintf("%s (%d) from %s", http.StatusText(e.code), e.code, e.url)
}

func answered(err error, codes ...int) bool {
	status, ok := errors.AsType[statusError](err)
	return ok && slices.Contains(codes, status.code)
}

// notServed allows for static hosts, which may answer 403 or a page for a missing file.
func notServed(err error) bool {
	return answered(err, http.StatusNotFound, http.StatusForbidden, http.StatusBadRequest) || errors.Is(err, errNotJSON)
}

// fetch takes a route relative to the log's URL, or to its origin if it starts with a slash.
func (s source) fetch(ctx context.Context, route string) ([]byte, error) {
	target, err := s.base.Parse(route)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes+1))
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, statusError{target.String(), response.StatusCode}
	case len(body) > maxBodyBytes:
		return nil, fmt.Errorf("more than %d bytes came from %s", maxBodyBytes, target)
	}
	return body, err
}

func fetchJSON[Answer any](ctx context.Context, s source, route string) (answer Answer, err error) {
	body, err := s.fetch(ctx, route)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%w, at %s: %w", errNotJSON, route, err)
	}
	return answer, nil
}

// head returns the log's newest head. That of a plain tlog-tiles log has no TreeHead.
func (s source) head(ctx context.Context) (wire.Head, error) {
	answer, err := fetchJSON[wire.Head](ctx, s, "head")
	if err == nil && answer.TreeHead.Payload == "" {
		err = fmt.Errorf("%w, at head", errNotJSON)
	}
	if !notServed(err) {
		return answer, err
	}
	signed, tilesErr := s.fetch(ctx, "checkpoint")
	if tilesErr != nil {
		return wire.Head{}, fmt.Errorf("no log answers here, so check the URL: %w; %w", err, tilesErr)
	}
	return wire.Head{Checkpoint: checkpoint.Note(signed)}, nil
}

// keyDocument is asked of the log, then of its server, then of its origin, where agent-custody has it.
func (s source) keyDocument(ctx context.Context) (document wire.KeyDocument, err error) {
	own := s.base.EscapedPath()
	for _, prefix := range slices.Compact([]string{own, tenantPath.ReplaceAllString(own, "/"), "/"}) {
		if document, err = fetchJSON[wire.KeyDocument](ctx, s, s.base.Scheme+"://"+s.base.Host+prefix+wire.KeyDocumentPath[1:]); !notServed(err) {
			break
		}
	}
	return document, err
}

// prover asks a log for the proof that larger begins with smaller. If that is
// false it returns, where it can, a proof that [forkproof.Prefix] reads.
type prover func(ctx context.Context, smaller, larger checkpoint.Tree) ([]checkpoint.Hash, error)

func (s source) proveByAPI(ctx context.Context, smaller, larger checkpoint.Tree) ([]checkpoint.Hash, error) {
	answer, err := fetchJSON[wire.Consistency](ctx, s, fmt.Sprintf("consistency?old=%d&new=%d", smaller.Size, larger.Size))
	if err != nil {
		return nil, err
	}
	if answer.Hashes == nil || len(answer.Hashes) > maxProofLines {
		return nil, fmt.Errorf("%w, at consistency: a proof is a list of at most %d hashes", errNotJSON, maxProofLines)
	}
	if _, convicts := forkproof.Prefix(smaller.Size, larger, answer.Hashes); convicts || larger.VerifyExtends(smaller, answer.Hashes) == nil {
		return answer.Hashes, nil
	}
	claimed, _ := fetchJSON[checkpoint.Tree](ctx, s, fmt.Sprintf("root?size=%d", smaller.Size)) // it only improves the evidence
	return withOldRoot(claimed.Root, smaller, larger, answer.Hashes), nil
}

// withOldRoot puts root in front of a proof that leaves it out, if the proof ties it to larger.
func withOldRoot(root checkpoint.Hash, smaller, larger checkpoint.Tree, proof []checkpoint.Hash) []checkpoint.Hash {
	full := slices.Concat([]checkpoint.Hash{root}, proof)
	if prefix, proved := forkproof.Prefix(smaller.Size, larger, full); proved && prefix != smaller {
		return full
	}
	return proof
}
