package logctl

import (
	"fmt"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/githubtest"
	"github.com/receiptlog/receiptlog/verify"
)

func TestCommentOutsideAWorkflow(t *testing.T) {
	r, github := newReview(t), githubtest.Start(t)
	t.Setenv("GITHUB_API_URL", github.URL)
	t.Setenv("BOT_TOKEN", githubtest.Token+"\r\n")
	for _, c := range []struct {
		report, says string
		code         int
	}{
		{verify.MarkdownMarker + "\nfirst\n", "added the comment", 0},
		{"\ufeff" + verify.MarkdownMarker + "\r\nsecond\r\n", "updated the comment", 0},
		{"\n", "is empty", 2},
	} {
		code, stdout, stderr := logctl(t, "comment", write(t, r.dir, "report.md", []byte(c.report)),
			"--token-env", "BOT_TOKEN", "--repo", githubtest.Repository, "--pr", fmt.Sprint(githubtest.Number))
		if r.requireText(stdout+stderr, c.says); code != c.code {
			t.Errorf("%q: exit code %d, want %d", c.report, code, c.code)
		}
	}
	if got := github.Comments(); !slices.Equal(got, []githubtest.Comment{{Author: githubtest.Bot, Body: verify.MarkdownMarker + "\nsecond\n"}}) {
		t.Errorf("got %q", got)
	}
}
