package logstate

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const shownInfix = "-showed-"

type storedURL struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Log
}

// Log returns the log that is expected at the URL, or nil.
func (s State) Log() (*Log, error) { return read(s, digest(s.url), parseURL) }

func parseURL(text []byte) (*Log, error) {
	var stored storedURL
	err := json.Unmarshal(text, &stored)
	if err := checkVersion(stored.Version, err); err != nil {
		return nil, err
	}
	if stored.Key == (checkpoint.PublicKey{}) {
		return nil, errors.New("it has no key")
	}
	return &stored.Log, nil
}

// SwapLog is [State.SwapRecord] for the log that is expected at the URL.
func (s State) SwapLog(ctx context.Context, old *Log, next Log) (bool, error) {
	return writeIf(ctx, s, digest(s.url), storedURL{Version: version, URL: s.url, Log: next}, func() (bool, error) {
		now, err := s.Log()
		return now == old || (now != nil && old != nil && *now == *old), err
	})
}

// MarkShown notes that the URL has shown log, so that [Forget] finds it. That trusts nothing.
func (s State) MarkShown(ctx context.Context, log Log) error {
	mark := filepath.Join(s.dir, digest(s.url)+shownInfix+log.hash())
	if _, err := os.Stat(mark); err == nil {
		return nil
	}
	return s.locked(ctx, func() error { return disk.WriteFile(mark, nil, 0o600) })
}

// MonitorPath returns where a monitor of the URL keeps its progress.
func (s State) MonitorPath() string { return s.path(digest(s.url) + "-monitor") }
