// Package intake turns the paths on a command line into batches of receipts.
package intake

import (
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/receipt"
)

// SkipFunc is told of whatever is passed over in a directory. Its stored proofs come as one, under the name [Proofs].
type SkipFunc func(path, reason string)

// Proofs stands for all the stored proofs in a directory.
const Proofs = "*.tlog-proof"

// Walk yields the files, unread, that paths name or hold, in name order. A
// path that is named outright is never skipped. skipped may be nil.
func Walk(paths []string, skipped SkipFunc) iter.Seq[File] {
	if skipped == nil {
		skipped = func(string, string) {}
	}
	return func(yield func(File) bool) {
		for _, path := range paths {
			info, err := os.Stat(path)
			if err == nil && info.IsDir() {
				if !walkDir(path, skipped, yield) {
					return
				}
			} else if !yield(Found(path, info, err)) {
				return
			}
		}
	}
}

func walkDir(dir string, skipped SkipFunc, yield func(File) bool) (more bool) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return yield(File{Path: dir, Err: err})
	}
	// Not filepath.Join, which would resolve "link/.." to another directory than was read.
	prefix := strings.TrimSuffix(dir, string(filepath.Separator)) + string(filepath.Separator)
	proofs := 0
	for _, entry := range entries {
		path := prefix + entry.Name()
		more = true
		switch reason := SkipReason(path, entry); {
		case reason != "":
			skipped(path, reason)
		case entry.IsDir():
			more = walkDir(path, skipped, yield)
		case !proofdir.IsProofName(entry.Name()) || pack.Is(path):
			info, err := entry.Info()
			file := Found(path, info, err)
			file.InDirectory = true
			more = yield(file)
		case proofdir.IsProof(path): // or each run would log the last one's proofs
			proofs++
		default:
			skipped(path, "it is named as a stored proof, but is none; name it to include it")
		}
		if !more {
			return false
		}
	}
	if proofs > 0 {
		skipped(prefix+Proofs, printable.Count(proofs, "stored proof", "stored proofs"))
	}
	return true
}

// Found returns the unread file that a call of [os.Stat] describes.
func Found(path string, info fs.FileInfo, err error) File {
	if err != nil {
		return File{Path: path, Err: err}
	}
	return File{Path: path, size: info.Size()}
}

// SkipReason says why an entry of a directory is passed over, or is empty.
func SkipReason(path string, entry fs.DirEntry) string {
	switch {
	case strings.HasPrefix(entry.Name(), "."):
		return "it is hidden; name it to include it"
	case entry.Type()&fs.ModeSymlink != 0:
		return "it is a symbolic link; name it to include it"
	case entry.IsDir():
		if reason, skip := receipt.SkipDir(path); skip {
			return reason
		}
	case !entry.Type().IsRegular():
		return "it is not a regular file"
	case isKeyFile(path):
		return "it is a key"
	default:
		reason, _ := receipt.SkipFile(path)
		return reason
	}
	return ""
}

// Issuers keep their keys beside their receipts.
var keyName = regexp.MustCompile(`\.(pub|key|pem)(\.rotated-\w+)?$`)

func isKeyFile(path string) bool {
	if !keyName.MatchString(path) {
		return false
	}
	_, notPublic := disk.ReadPublicKey(path)
	_, notPrivate := disk.ReadPrivateKey(path)
	return notPublic == nil || notPrivate == nil
}
