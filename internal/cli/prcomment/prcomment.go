// Package prcomment keeps one comment up to date on a GitHub pull request.
package prcomment

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

const (
	pageSize = 100 // the most that GitHub gives
	maxPages = 1000
)

var repositoryPattern = regexp.MustCompile(`^[\w-][\w.-]*/\.*[\w-][\w.-]*$`)

// Thread is the conversation of one pull request.
type Thread struct {
	// API is the root of the REST API, and the only place that Token is sent to.
	API   string
	Token string
	// AllowHTTP is as in [remote.Server].
	AllowHTTP bool
	// Repository is "owner/name".
	Repository string
	Number     uint64
	// Author is the login that Token comments as.
	Author string
}

type comment struct {
	ID   uint64 `json:"id"`
	Body string `json:"body"`
	User struct {
		Login string `json:"login"`
	} `json:"user"`
}

// Keep makes report the text of the author's comment whose first line is
// marker, and adds that comment if there is none. A long report is cut to fit.
func (t Thread) Keep(ctx context.Context, marker, report string) (added bool, err error) {
	if !repositoryPattern.MatchString(t.Repository) {
		return false, fmt.Errorf("the repository must be written as owner/name, not %.80q", t.Repository)
	}
	github, err := newAPI(t)
	if err != nil {
		return false, err
	}
	issues := github.Base.JoinPath("repos", t.Repository, "issues")
	comments := issues.JoinPath(fmt.Sprint(t.Number), "comments")
	own, err := t.find(ctx, github, *comments, marker)
	if err != nil {
		return false, err
	}
	if !marked(report, marker) {
		report = marker + "\n" + report
	}
	text := map[string]string{"body": fit(strings.ReplaceAll(report, "\r\n", "\n"))}
	if len(own) == 0 {
		posted, _, err := call[comment](ctx, github, remote.Request{Route: comments.String(), JSON: text})
		if err == nil && !t.wrote(posted) {
			err = fmt.Errorf("the token commented as %.80q, not %.80q, so each run will add a comment: name that account as the author",
				posted.User.Login, t.Author)
		}
		return true, err
	}
	// Two runs at once can each add one, and neither may keep an old verdict.
	for _, id := range own {
		_, _, failed := call[comment](ctx, github, remote.Request{Method: http.MethodPatch, Route: issues.JoinPath("comments", fmt.Sprint(id)).String(), JSON: text})
		err = errors.Join(err, failed)
	}
	return false, err
}

func (t Thread) find(ctx context.Context, github api, first url.URL, marker string) (ids []uint64, err error) {
	first.RawQuery = fmt.Sprintf("per_page=%d", pageSize)
	next := first.String()
	for range maxPages {
		var page []comment
		if page, next, err = call[[]comment](ctx, github, remote.Request{Route: next}); err != nil {
			return nil, err
		}
		for _, c := range page {
			if t.wrote(c) && marked(c.Body, marker) {
				ids = append(ids, c.ID)
			}
		}
		if next == "" {
			return ids, nil
		}
	}
	return nil, fmt.Errorf("the list of comments did not end after %d pages", maxPages)
}

func (t Thread) wrote(c comment) bool { return strings.EqualFold(c.User.Login, t.Author) }

func marked(text, marker string) bool {
	first, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(first) == marker
}
