package prcomment

import (
	"encoding/json"
	"fmt"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const maxEventBytes = 32 << 20 // GitHub sends at most 25 MB

// NumberIn returns the number of the pull request that a workflow's event file
// is about, or 0 if it is about something else.
func NumberIn(eventPath string) (uint64, error) {
	text, err := disk.ReadText(eventPath, maxEventBytes)
	if err != nil {
		return 0, err
	}
	var event struct {
		PullRequest struct {
			Number uint64 `json:"number"`
		} `json:"pull_request"`
	}
	if err := json.Unmarshal(text, &event); err != nil {
		return 0, fmt.Errorf("%s is not a workflow's event: %w", eventPath, err)
	}
	return event.PullRequest.Number, nil
}
