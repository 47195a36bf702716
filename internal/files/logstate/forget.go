package logstate

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// Forget drops which log is at url, and the heads and handovers of each log that
// url has shown. It reports whether there was anything. Evidence files stay,
// and other URLs still know which log they are.
func Forget(ctx context.Context, stateDir, url string) (removed bool, err error) {
	base, err := serverurl.Canonical(url)
	if err != nil || stateDir == "" {
		return false, err
	}
	s := At(stateDir, base.String())
	err = s.locked(ctx, func() error {
		files, err := os.ReadDir(s.dir)
		if err != nil {
			return err
		}
		// The URL's own files go last, so that a run which is cut short can be repeated.
		for _, prefix := range append(s.shownLogs(stateDir, files), digest(s.url)) {
			for _, file := range files {
				if strings.HasPrefix(file.Name(), prefix) {
					removed, err = true, errors.Join(err, os.Remove(filepath.Join(s.dir, file.Name())))
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return removed && err == nil, err
}

// shownLogs returns a hash for each key of the logs that the URL has shown.
func (s State) shownLogs(stateDir string, files []os.DirEntry) (hashes []string) {
	for _, file := range files {
		if hash, ok := strings.CutPrefix(file.Name(), digest(s.url)+shownInfix); ok && len(hash) == len(digest("")) {
			hashes = append(hashes, hash)
		}
	}
	handovers, _ := Handovers(stateDir) // damage must not prevent forgetting
	for i := 0; i < len(hashes); i++ {  // hashes grows meanwhile
		for _, h := range handovers {
			pair := []string{Log{h.LogID, h.From}.hash(), Log{h.LogID, h.To}.hash()}
			if at := slices.Index(pair, hashes[i]); at >= 0 && !slices.Contains(hashes, pair[1-at]) {
				hashes = append(hashes, pair[1-at])
			}
		}
	}
	return hashes
}
