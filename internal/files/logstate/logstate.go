// Package logstate keeps what a verifier remembers between runs: which log each
// URL is, each log's handovers and newest head, and the evidence of any fork.
package logstate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const (
	version        = 1
	maxRecordBytes = 1 << 20
	lockWait       = 30 * time.Second
)

// DefaultDir returns the directory that logctl uses: receiptlog under
// $XDG_STATE_HOME, else under ~/.local/state, or %LocalAppData% on Windows.
func DefaultDir() (string, error) {
	const name = "receiptlog"
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Abs(filepath.Join(dir, name))
	}
	if dir := os.Getenv("LocalAppData"); dir != "" && runtime.GOOS == "windows" {
		return filepath.Join(dir, name), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no place to remember logs (%w): set XDG_STATE_HOME", err)
	}
	return filepath.Join(home, ".local", "state", name), nil
}

// Log names a log by its id and one of its keys.
type Log struct {
	LogID string               `json:"log"`
	Key   checkpoint.PublicKey `json:"publicKeyPem"`
}

// hash starts the name of every file about what this key signed for this log.
func (l Log) hash() string { return digest(l.Key.ID() + l.LogID) }

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// State is the state directory as it is used for one URL.
type State struct {
	dir, url string
}

// At returns the state for url, which must be as serverurl.Canonical spells it.
func At(stateDir, url string) State { return State{dir: filepath.Join(stateDir, "logs"), url: url} }

func (s State) path(name string) string { return filepath.Join(s.dir, name+".json") }

// read returns nil when there is no such file.
func read[Stored any](s State, name string, parse func([]byte) (*Stored, error)) (*Stored, error) {
	text, err := disk.ReadText(s.path(name), maxRecordBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading what is remembered of %s: %w", s.url, err)
	}
	stored, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s, which remembers the log at %s, cannot be used: %w. Restore it, or drop it with `logctl forget %[2]s`",
			s.path(name), s.url, err)
	}
	return stored, nil
}

// checkVersion judges a file's version together with the error of decoding it.
func checkVersion(stated int, decoding error) error {
	switch {
	case stated > version:
		return fmt.Errorf("a newer release wrote it, in format %d", stated)
	case decoding == nil && stated != version:
		return errors.New("it has no version")
	}
	return decoding
}

// writeIf writes a file if unchanged, which runs under the lock, allows it.
func writeIf[Stored any](ctx context.Context, s State, name string, stored Stored, unchanged func() (bool, error)) (written bool, err error) {
	text, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return false, err
	}
	// By padding what it signs, a log could otherwise spoil its record and so get it forgotten.
	if len(text) >= maxRecordBytes {
		return false, fmt.Errorf("what %s signed is too large to remember: it has %d bytes, where a log's has about 1,000", s.url, len(text))
	}
	err = s.locked(ctx, func() error {
		if written, err = unchanged(); err != nil || !written {
			return err
		}
		return disk.WriteFile(s.path(name), append(text, '\n'), 0o600)
	})
	return written && err == nil, err
}

func (s State) locked(ctx context.Context, change func() error) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(filepath.Join(s.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return errors.Join(change(), lock.Unlock())
}
