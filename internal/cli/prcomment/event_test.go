package prcomment

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	commit   = `{"timestamp": "2001-01-01T00:00:00Z"}`
	lastPush = `"repository": {"pushed_at": "2026-03-01T00:00:00Z"}`
	pull     = `{"pull_request": {"number": 7, "created_at": "2026-03-02T00:00:00Z", "updated_at": "2026-03-04T09:12:30Z",
		"head": {"repo": {"id": 1}}, "base": {"repo": {"id": 1}}}, ` + lastPush + `}`
	push = `{"ref": "refs/heads/main", "head_commit": ` + commit + `, "repository": {"pushed_at": 1772615550}}`
)

func TestAnEventsTimeIsGitHubsOrNone(t *testing.T) {
	at := time.Date(2026, 3, 4, 9, 12, 30, 0, time.UTC)
	for text, want := range map[string]Event{
		pull: {Number: 7, Time: at},
		"\ufeff" + strings.ReplaceAll(pull, "\n", "\r\n"):  {Number: 7, Time: at},
		strings.Replace(pull, `{"id": 1}`, `{"id": 2}`, 1): {Number: 7, Time: at, FromFork: true},
		strings.Replace(pull, `{"id": 1}`, `null`, 1):      {Number: 7, Time: at, FromFork: true}, // the fork was deleted
		push: {Time: at},
		`{"merge_group": {"head_commit": ` + commit + `}, ` + lastPush + `}`:                   {},
		`{"ref": "refs/heads/main", "inputs": {"updated_at": "2001-01-01"}, ` + lastPush + `}`: {},
		`{"repository": {"pushed_at": null}}`:                                                  {},
		`{"repository": {"pushed_at": 0}}`:                                                     {},
		`{"schedule": "0 0 * * *"}`:                                                            {},
	} {
		path := filepath.Join(t.TempDir(), "event.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadEvent(path); err != nil || got.Number != want.Number || got.FromFork != want.FromFork || !got.Time.Equal(want.Time) {
			t.Errorf("%s: got %+v and %v, want %+v", text, got, err, want)
		}
	}
}

func FuzzParseEvent(f *testing.F) {
	f.Add([]byte(pull))
	f.Add([]byte(push))
	f.Fuzz(func(t *testing.T, text []byte) {
		if event, err := parseEvent(text); err != nil && event != (Event{}) || !event.Time.IsZero() && event.Time.Unix() <= 0 {
			t.Errorf("got %+v and %v", event, err)
		}
	})
}
