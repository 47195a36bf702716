package steady

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const (
	// FileName is the note, in a data directory, of when its server last ran.
	FileName     = "last-run"
	notePrefix   = "receiptlog last-run 1 "
	maxNoteBytes = 1 << 10
	// longestPause is the longest time between two runs that a start believes.
	longestPause = 30 * 24 * time.Hour
	noteInterval = time.Hour
)

// CheckStart refuses a clock that is far ahead of the last run in dir. Call it before anything is signed.
func (c *Clock) CheckStart(dir string) error {
	path := filepath.Join(dir, FileName)
	last, err := readNote(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.logger.Warn("cannot read the time of the last run, so the clock is believed unchecked", "file", path, "error", err)
	}
	now := c.Now()
	if pause := now.Sub(last); pause > longestPause && last.After(earliestSet) {
		return fmt.Errorf("the clock says %s, which is %d days after the last run here, and a signed time can never be taken back: "+
			"correct the clock or, if it is right, delete %s and start again", now.UTC().Format(time.RFC3339), pause/(24*time.Hour), path)
	}
	if last.Sub(now) > slack {
		c.logger.Warn("the clock is behind the last run here, so signed times may stand still until it is corrected or catches up", "clock", now.UTC(), "last", last)
		c.mu.Lock()
		c.allow(last.Add(longestPause)) // the correction must not be taken for a jump
		c.mu.Unlock()
	}
	return nil
}

// NoteRun notes in dir, until ctx ends, that its server is running.
func (c *Clock) NoteRun(ctx context.Context, dir string) {
	path := filepath.Join(dir, FileName)
	last, _ := readNote(path) // CheckStart has reported it
	c.writeNote(path, last)
	go func() {
		for ticks := time.Tick(noteInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				c.writeNote(path, last)
			}
		}
	}()
}

func readNote(path string) (time.Time, error) {
	text, err := disk.ReadText(path, maxNoteBytes)
	if err != nil {
		return time.Time{}, err
	}
	return time.Parse(time.RFC3339, strings.TrimSpace(strings.TrimPrefix(string(text), notePrefix)))
}

// writeNote only warns of a failure, since a full disk must not keep a log from serving reads.
func (c *Clock) writeNote(path string, notBefore time.Time) {
	now := c.Now()
	if now.Before(notBefore) {
		return
	}
	if err := disk.WriteFile(path, []byte(notePrefix+now.UTC().Format(time.RFC3339)+"\n"), 0o644); err != nil {
		c.logger.Warn("cannot note the time of this run", "error", err)
	}
}
