package prcomment

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const maxEventBytes = 32 << 20 // GitHub sends at most 25 MB

// Event is what started a workflow. A re-run is given the same one.
type Event struct {
	// Number is the pull request's, or 0 if the event is about something else.
	Number uint64
	// FromFork says that the pull request comes from another repository.
	FromFork bool
	// Time is by GitHub's clock, or zero if the event has none. It is never a commit's date, which the author sets.
	Time time.Time
}

// ReadEvent reads a workflow's event file.
func ReadEvent(path string) (Event, error) {
	text, err := disk.ReadText(path, maxEventBytes)
	if err != nil {
		return Event{}, err
	}
	event, err := parseEvent(text)
	if err != nil {
		return Event{}, fmt.Errorf("%s is not a workflow's event: %w", path, err)
	}
	return event, nil
}

func parseEvent(text []byte) (Event, error) {
	type branch struct{ Repo struct{ ID uint64 } }
	var payload struct {
		PullRequest struct {
			Number     uint64
			UpdatedAt  time.Time `json:"updated_at"`
			Head, Base branch
		} `json:"pull_request"`
		Repository struct {
			PushedAt json.RawMessage `json:"pushed_at"`
		}
	}
	if err := json.Unmarshal(text, &payload); err != nil {
		return Event{}, err
	}
	pull := payload.PullRequest
	event := Event{Number: pull.Number, FromFork: pull.Head.Repo.ID != pull.Base.Repo.ID, Time: pull.UpdatedAt}
	// Only a push has a number here. Other events have, as text, the time of some earlier push.
	if seconds, err := strconv.ParseUint(string(payload.Repository.PushedAt), 10, 32); err == nil && event.Time.IsZero() {
		event.Time = time.Unix(int64(seconds), 0)
	}
	if event.Time.Unix() <= 0 {
		event.Time = time.Time{}
	}
	return event, nil
}
