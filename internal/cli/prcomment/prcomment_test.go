package prcomment

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/githubtest"
)

const marker = "<!-- marker -->"

func thread(api string) Thread {
	return Thread{API: api, Token: githubtest.Token, Repository: githubtest.Repository, Number: githubtest.Number, Author: githubtest.Bot}
}

func TestOnlyTheAuthorsMarkedCommentsAreEdited(t *testing.T) {
	others := []githubtest.Comment{
		{Author: "stranger", Body: marker + "\nforged"},
		{Author: githubtest.Bot, Body: "> " + marker + "\nquoted"},
		{Author: githubtest.Bot, Body: "another job's\n" + marker},
	}
	for _, places := range [][]int{{}, {0}, {99}, {100}, {299}, {5, 250}} {
		comments := slices.Repeat(others, 100)
		want := slices.Clone(comments)
		fresh := githubtest.Comment{Author: githubtest.Bot, Body: marker + "\nnew\n"}
		for _, at := range places {
			comments[at], want[at] = githubtest.Comment{Author: githubtest.Bot, Body: marker + "\r\nold"}, fresh
		}
		if len(places) == 0 {
			want = append(want, fresh)
		}
		github := githubtest.Start(t, comments...)
		for run, report := range []string{marker + "\nfirst\n", "new\r\n"} {
			added, err := thread(github.URL+"/").Keep(t.Context(), marker, report)
			if err != nil || added != (run == 0 && len(places) == 0) {
				t.Fatalf("own comments at %v, run %d: added %v, %v", places, run, added, err)
			}
		}
		if !slices.Equal(github.Comments(), want) {
			t.Errorf("own comments at %v: the wrong ones changed", places)
		}
	}
}

func TestAWrongAuthorIsNamed(t *testing.T) {
	misnamed := thread(githubtest.Start(t).URL)
	misnamed.Author = "someone-else"
	if _, err := misnamed.Keep(t.Context(), marker, "text"); err == nil || !strings.Contains(err.Error(), githubtest.Bot) {
		t.Errorf("got %v, want the account that the token has", err)
	}
}

func TestTheTokenStaysWithItsHost(t *testing.T) {
	elsewhere := githubtest.Start(t)
	for says, handler := range map[string]http.HandlerFunc{
		"requests go only to": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "<"+elsewhere.URL+`>; rel="next"`)
			fmt.Fprint(w, "[]")
		},
		"it redirects to " + elsewhere.URL: http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP,
		"/moved, which is not followed": func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				http.Redirect(w, r, "/moved", http.StatusMovedPermanently)
			}
			fmt.Fprint(w, "[]")
		},
		"did not end": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", `</again>; rel="next"`)
			fmt.Fprint(w, "[]")
		},
		"is not GitHub's": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		`500 "Bearer [token]"`: func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintf(w, `{"message": %q}`, r.Header.Get("Authorization"))
		},
	} {
		server := httptest.NewServer(handler)
		_, err := thread(server.URL).Keep(t.Context(), marker, "text")
		server.Close()
		if err == nil || !strings.Contains(err.Error(), says) || elsewhere.Requests() > 0 {
			t.Errorf("got %v and %d requests elsewhere, want %q and none", err, elsewhere.Requests(), says)
		}
	}
}

// newAPI sends nothing, so these addresses are only parsed.
func TestUnsafeAddressesAreRefused(t *testing.T) {
	for _, address := range []string{"http://github.invalid", "github.invalid", "https://user:secret@github.invalid", "ftp://127.0.0.1", ""} {
		if _, err := newAPI(Thread{API: address, Token: "token"}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", address, err)
		}
	}
	github := githubtest.Start(t)
	for _, repository := range []string{"", "shop", "example/..", "../shop", "example/shop/x", "example/shop?x"} {
		astray := thread(github.URL)
		astray.Repository = repository
		if _, err := astray.Keep(t.Context(), marker, "text"); err == nil || github.Requests() > 0 {
			t.Errorf("%q: got %v after %d requests", repository, err, github.Requests())
		}
	}
}

func TestALongReportKeepsBothEnds(t *testing.T) {
	const head, tail = marker + "\n**Not verified.**\n\n| Receipt |\n| --- |\n", "9 more rows are not shown.\n\n- **Rests on:** a key.\n"
	row := "| " + strings.Repeat("x", 400) + " |\n"
	github := githubtest.Start(t)
	if _, err := thread(github.URL).Keep(t.Context(), marker, head+strings.Repeat(row, 200)+"\n"+tail); err != nil {
		t.Fatal(err)
	}
	got := github.Comments()[0].Body
	kept := strings.Count(got, row)
	if want := head + strings.Repeat(row, kept) + fmt.Sprintf(cutNotice, 200-kept) + tail; got != want || kept < 160 {
		t.Errorf("kept %d rows, and ends in %q", kept, got[len(got)-200:])
	}
}

func FuzzFit(f *testing.F) {
	for _, line := range []string{"| a |\n", "é", "\n", "text\n", "|"} {
		f.Add(line, uint16(65535), "end")
	}
	f.Add("x", uint16(1), "")
	f.Fuzz(func(t *testing.T, line string, times uint16, end string) {
		report := marker + "\n" + strings.Repeat(line[:min(len(line), 16)], int(times)) + end
		got := fit(report)
		if len(got) > maxCommentBytes || !marked(got, marker) || len(report) <= maxCommentBytes && got != report {
			t.Errorf("%d bytes became %d, starting %.40q", len(report), len(got), got)
		}
	})
}
