package prcomment

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	requestTimeout = 30 * time.Second
	// A full page of the longest comments has about 26 MB.
	maxAnswerBytes = 64 << 20
)

// ErrReadOnly reports the answers that GitHub gives to a token which may not comment.
var ErrReadOnly = errors.New("the token may be read-only, and commenting needs `pull-requests: write`")

var nextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="next"`)

// api calls GitHub's REST API, and no other origin.
type api struct{ remote.Server }

func newAPI(t Thread) (api, error) {
	root, err := serverurl.Canonical(t.API)
	if err != nil {
		return api{}, errors.New("the API's URL must look like https://api.github.com")
	}
	github := api{remote.Server{
		Base: root, Role: "GitHub API", Token: t.Token, AllowHTTP: t.AllowHTTP, Timeout: requestTimeout, MaxBytes: maxAnswerBytes,
		Header:    http.Header{"Accept": {"application/vnd.github+json"}, "User-Agent": {"receiptlog"}},
		Redirects: remote.WithToken, // a renamed repository has moved
	}}
	return github, github.CheckToken()
}

// call decodes the answer to a request, and returns the address of the next page, if there is one.
func call[Answer comment | []comment](ctx context.Context, github api, r remote.Request) (decoded Answer, next string, err error) {
	r.WithToken = true
	answer, err := github.Do(ctx, r)
	if status, refused := errors.AsType[*remote.StatusError](err); refused && status.Code >= http.StatusBadRequest {
		err = github.refusal(status)
	}
	if err != nil {
		return decoded, "", err
	}
	if err := json.Unmarshal(answer.Body, &decoded); err != nil {
		return decoded, "", fmt.Errorf("the answer of %s is not GitHub's: %w", github.Base.Host, err)
	}
	link := nextLink.FindStringSubmatch(strings.Join(answer.Header.Values("Link"), ","))
	if link == nil {
		return decoded, "", nil
	}
	asked, _ := url.Parse(r.Route) // it has just been requested
	target, err := asked.Parse(link[1])
	if err != nil {
		return decoded, "", err
	}
	return decoded, target.String(), nil
}

func (a api) refusal(status *remote.StatusError) error {
	var answer struct {
		Message string `json:"message"`
	}
	_ = json.Unmarshal(status.Body, &answer) // a proxy's error page has no message
	err := fmt.Errorf("GitHub answered %d %.200q", status.Code, a.Quote(answer.Message))
	if status.Code == http.StatusForbidden || status.Code == http.StatusNotFound {
		return fmt.Errorf("%w: %w", err, ErrReadOnly)
	}
	return err
}
