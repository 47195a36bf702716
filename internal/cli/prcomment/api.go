package prcomment

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	requestTimeout = 30 * time.Second
	maxRedirects   = 5
	// A full page of the longest comments has about 26 MB.
	maxAnswerBytes = 64 << 20
)

var nextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="next"`)

// api calls GitHub's REST API, and no other origin.
type api struct {
	root   *url.URL
	token  string
	client http.Client
}

func newAPI(address, token string) (*api, error) {
	root, err := url.Parse(address)
	if err != nil || root.Host == "" || root.User != nil || root.RawQuery != "" || !serverurl.Authentic(root) {
		return nil, errors.New("the API's URL must look like https://api.github.com: the token is not sent over plain HTTP, loopback aside")
	}
	a := &api{root: root, token: token}
	a.client = http.Client{Timeout: requestTimeout, CheckRedirect: a.checkRedirect}
	return a, nil
}

func (a *api) checkOrigin(u *url.URL) error {
	if u.Scheme != a.root.Scheme || !strings.EqualFold(u.Host, a.root.Host) {
		return fmt.Errorf("GitHub pointed to %.80q, but the token goes only to %s", u.Host, a.root.Host)
	}
	return nil
}

// checkRedirect follows a renamed repository. A write that became a GET would seem to succeed.
func (a *api) checkRedirect(next *http.Request, before []*http.Request) error {
	if len(before) > maxRedirects || next.Method != before[0].Method {
		return errors.New("GitHub redirected the request in a way that cannot be followed: check the repository's name")
	}
	return a.checkOrigin(next.URL)
}

// call returns the address of the next page, if the answer has one.
func (a *api) call(ctx context.Context, method string, address *url.URL, members map[string]string, answer any) (next *url.URL, err error) {
	var body bytes.Buffer
	if members != nil {
		if err := json.NewEncoder(&body).Encode(members); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), &body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Accept", "application/vnd.github+json")
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "receiptlog")
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode/100 != 2 {
		return nil, a.refusal(response.StatusCode, decoder)
	}
	if err := decoder.Decode(answer); err != nil {
		return nil, fmt.Errorf("the answer of %s is not GitHub's: %w", a.root.Host, err)
	}
	link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ","))
	if link == nil {
		return nil, nil
	}
	if next, err = address.Parse(link[1]); err != nil {
		return nil, err
	}
	return next, a.checkOrigin(next)
}

func (a *api) refusal(status int, body *json.Decoder) error {
	var answer struct {
		Message string `json:"message"`
	}
	_ = body.Decode(&answer) // a proxy's error page has no message
	remedy := ""
	if status == http.StatusForbidden || status == http.StatusNotFound {
		remedy = ". The token may be read-only, as it is for a fork's pull request: commenting needs `pull-requests: write`"
	}
	// Before the cut, which could leave half of the token.
	return fmt.Errorf("GitHub answered %d %.200q%s", status, strings.ReplaceAll(answer.Message, a.token, "***"), remedy)
}
