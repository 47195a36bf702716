package verify

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	checkFileName       = "file name matches receipt id"
	bundleSuffix        = ".json"
	authorizationSuffix = ".authorization.json"
)

// selection applies agent-custody's rules for a repository's files. It does so
// before they are checked, so that no file outside the table helps a set to be complete.
type selection struct {
	named map[string]bool
	// packed is set for a pack, all of whose files count as named.
	packed   bool
	skipped  func(path, reason string)
	complete bool
	// passedOver counts what was left out although it may hold a receipt.
	passedOver int
}

func newSelection(paths []string, skipped func(path, reason string)) *selection {
	s := &selection{named: map[string]bool{}, packed: isPack(paths), skipped: skipped}
	for _, path := range paths {
		s.named[filepath.Clean(path)] = true
	}
	return s
}

// skip is told of what the walk leaves out.
func (s *selection) skip(path, reason string) {
	s.passOver(path, reason, hasSuffix(path, bundleSuffix))
}

func (s *selection) passOver(path, reason string, count bool) {
	if count {
		s.passedOver++
	}
	if s.skipped != nil {
		s.skipped(path, reason)
	}
}

func (s *selection) sift(batch []intake.File) []intake.File {
	batch = slices.DeleteFunc(batch, func(file intake.File) bool { return !s.keeps(file) })
	for _, file := range batch {
		for i := range file.Items {
			requireName(&file.Items[i], filepath.Base(file.Path))
		}
	}
	return batch
}

func (s *selection) keeps(file intake.File) bool {
	format := ""
	if len(file.Items) > 0 {
		format = file.Items[0].Format
	}
	named := s.packed || s.named[filepath.Clean(file.Path)]
	switch {
	case named && errors.Is(file.Err, fs.ErrNotExist):
		s.passOver(file.Path, "it does not exist", true)
	case named, !slices.Contains([]string{"", receipt.Plain, receipt.Custody, receipt.CustodyAuthorization}, format):
		return true
	case hasSuffix(file.Path, authorizationSuffix) && format != receipt.Custody:
		// Its receipt holds a copy. A call that left none has a logged leaf all the same.
		return s.complete && s.named[filepath.Dir(file.Path)] && !exists(file.Path[:len(file.Path)-len(authorizationSuffix)]+bundleSuffix)
	case !s.named[filepath.Dir(file.Path)]:
		s.passOver(file.Path, "it is in a subdirectory; name that to include it", format != receipt.Plain)
	case hasSuffix(file.Path, authorizationSuffix):
		s.passOver(file.Path, "it is a receipt that is named as an authorization", true)
	case hasSuffix(file.Path, bundleSuffix), file.Err != nil:
		return true
	default:
		s.passOver(file.Path, "it is not named *.json", format != receipt.Plain)
	}
	return false
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func hasSuffix(path, suffix string) bool { return strings.HasSuffix(strings.ToLower(path), suffix) }

// requireName fails a bundle under any name but its own, so that a copy cannot pass for a second receipt.
func requireName(item *receipt.Item, name string) {
	suffix, isBundle := map[string]string{receipt.Custody: bundleSuffix, receipt.CustodyAuthorization: authorizationSuffix}[item.Format]
	if !isBundle || name == item.ID+suffix {
		return
	}
	check := item.Check
	item.Check = func(options receipt.Options) receipt.Result {
		result := check(options)
		if result.Statement != nil {
			result.Checks = append(result.Checks, outcome(checkFileName, "", errors.New("name the file <receipt id>"+suffix)))
		}
		return result
	}
}
