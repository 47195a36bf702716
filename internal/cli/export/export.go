// Package export copies verified agent-custody receipts into a repository.
package export

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/verify"
)

// Outcome is what became of a file, as a word to print.
type Outcome string

// The values of [Outcome].
const (
	Copied  Outcome = "copied"
	Refused Outcome = "refused"
	Skipped Outcome = "skipped"
)

// Result is about one file. Its text comes from outside: escape it before showing it.
type Result struct {
	Name    string
	Outcome Outcome
	Why     string
}

// Job copies the bundles at the top of the directory From into To.
type Job struct {
	From, To string
	Trust    verify.Config
	// Since, if not zero, is the earliest time that a receipt may state.
	Since time.Time
	// AllowClear turns the privacy check off.
	AllowClear bool
}

// Run tells each of every bundle, in name order. It verifies and publishes
// private copies, so a file that changes meanwhile cannot slip through.
func (j Job) Run(ctx context.Context, each func(Result)) error {
	dir, err := os.MkdirTemp("", "logctl-export-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	files, err := stage(j.From, dir)
	if err != nil {
		return err
	}
	if err := j.judge(ctx, dir, files); err != nil {
		return err
	}
	for _, file := range files {
		if file.Outcome == Copied {
			if err := j.publish(dir, file); err != nil {
				return err
			}
		}
		file.Why = strings.ReplaceAll(file.Why, dir+string(filepath.Separator), "")
		each(*file)
	}
	return nil
}

// judge decides about the staged files before any is published, so that a run
// which cannot reach the log leaves nothing behind.
func (j Job) judge(ctx context.Context, dir string, files []*Result) error {
	staged := map[string]*Result{}
	for _, file := range files {
		if file.Outcome == "" {
			staged[file.Name] = file
		}
	}
	if len(staged) == 0 {
		return nil
	}
	var unchecked error
	_, err := verify.Paths(ctx, j.Trust, []string{dir}, func(r verify.Report) error {
		file := staged[filepath.Base(r.Path)]
		if file.Outcome, file.Why = j.decide(r); r.Err != nil && unchecked == nil {
			unchecked = errors.New(strings.ReplaceAll(r.Err.Error(), dir, j.From))
		}
		return unchecked
	})
	return err
}

func (j Job) decide(r verify.Report) (Outcome, string) {
	switch {
	case r.Verdict != verify.Verified:
		return Refused, whyNotVerified(r)
	case filepath.Base(r.Path) != r.ID+".json":
		return Refused, fmt.Sprintf("the file name does not match the receipt id: name it %.80s.json", r.ID)
	case !j.Since.IsZero() && r.Timing.Stated.IsZero():
		return Refused, "it has no time to compare with --since"
	case r.Timing.Stated.Before(j.Since):
		return Skipped, "issued before " + j.Since.UTC().Format(time.RFC3339Nano)
	case len(r.Summary.InClear) > 0 && !j.AllowClear:
		return Refused, fmt.Sprintf("it holds %.200s in clear: have the issuer withhold values, or give --allow-clear", strings.Join(r.Summary.InClear, ", "))
	}
	return Copied, ""
}

func whyNotVerified(r verify.Report) string {
	lead, status := "it does not verify", receipt.Fail
	if r.Verdict == verify.PartlyChecked {
		lead, status = "it is only partly checked", receipt.NotChecked
	}
	for _, check := range r.Checks {
		if check.Status == status {
			return fmt.Sprintf("%s: %s (%s)", lead, check.Name, check.Detail)
		}
	}
	return lead
}

func (j Job) publish(dir string, file *Result) error {
	content, err := os.ReadFile(filepath.Join(dir, file.Name))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(j.To, 0o755); err != nil {
		return err
	}
	target := filepath.Join(j.To, file.Name)
	if holds(target, content) {
		return nil
	}
	if err = disk.CreateFile(target, content, 0o644); errors.Is(err, fs.ErrExist) {
		file.Outcome, file.Why = Refused, target+" exists and differs: compare the two, and remove the wrong one"
		return nil
	}
	return err
}

func holds(path string, content []byte) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	held, err := os.ReadFile(path)
	return err == nil && bytes.Equal(held, content)
}
