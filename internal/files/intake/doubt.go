package intake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	// maxInspected bounds the entries that are looked at in a directory that is passed over.
	maxInspected = 1_000_000
	// A file is known by its first bytes or, up to the size of the largest receipt, by all of them.
	firstBytes   = 64 << 10
	largestWhole = 64 << 20
)

const holdsReceipts = " holds receipts, which were not checked"

// Doubt says why a reader could take what is at path, which was passed over, for
// a verified receipt. It is empty for what an honest issuer keeps beside its receipts.
func Doubt(path string, issuers receipt.Options) (doubt string) {
	if _, err := os.Lstat(path); filepath.Base(path) == Proofs && err != nil {
		return ""
	}
	inspected := 0
	_ = filepath.WalkDir(path, func(at string, entry fs.DirEntry, err error) error { // an error becomes the doubt
		file, what := File{Path: at}, "it"
		if at != path {
			what = at
		}
		switch inspected++; {
		case errors.Is(err, fs.ErrNotExist) && at != path: // such as a writer's temporary file
		case err != nil:
			doubt = what + " cannot be read"
		case inspected > maxInspected:
			doubt = fmt.Sprintf("it has more than %d entries, too many to look through", maxInspected)
		case entry.Type()&fs.ModeSymlink != 0:
			doubt = what + " could lead to receipts"
		case filepath.Base(filepath.Dir(at)) == "outbox" && receipt.IsWaiting(at, issuers):
		case entry.Type().IsRegular() && (MayHoldReceipts(at) || file.embeds()) && !file.isAnchorFile():
			doubt = what + holdsReceipts
		}
		if doubt != "" {
			return fs.SkipAll
		}
		return nil
	})
	return doubt
}

// NoReceipt is why a plain file in a directory is passed over, when receipts were asked for.
const NoReceipt = "it is no receipt"

// DoubtPlain is [Doubt] for a plain file: an edit may have made a receipt unrecognisable to all but a person.
func (f *File) DoubtPlain() string {
	name := strings.ToLower(filepath.Base(f.Path))
	switch {
	case f.isAnchorFile():
	case f.embeds():
		return "it" + holdsReceipts
	case (filepath.Ext(name) == ".json" || receipt.NamedAsList(name)) && !slices.Contains(companions, name):
		return "its name suggests receipts: if it holds none, move it out or name the other files"
	}
	return ""
}

func (f *File) embeds() bool {
	found, err := f.has(receipt.Embeds)
	return found || err != nil && !errors.Is(err, fs.ErrNotExist)
}

func (f *File) isAnchorFile() bool {
	is, _ := f.has(func(text io.Reader) (bool, error) { return receipt.IsAnchorFile(text), nil }) // embeds doubts what cannot be read
	return is
}

func (f *File) has(test func(io.Reader) (bool, error)) (bool, error) {
	open := f.open
	if open == nil {
		open = func() (io.ReadCloser, error) { return os.Open(f.Path) }
	}
	content, err := open()
	if err != nil {
		return false, err
	}
	defer content.Close()
	return test(content)
}

// companions are what issuers keep beside their receipts under such names.
var companions = []string{"log.jsonl", "audit.db"}

// MayHoldReceipts is false only for a file that can be read, and is neither a pack nor in a receipt's format.
func MayHoldReceipts(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return !errors.Is(err, fs.ErrNotExist)
	}
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, firstBytes))
	if err != nil || pack.Starts(start) {
		return true
	}
	if bytes.HasPrefix(start, []byte(pack.DatabaseStart)) {
		return !receipt.IsOtherDatabase(path)
	}
	reader := receipt.NewReader(receipt.Options{})
	return !isPlain(reader.ReadStream(path, bytes.NewReader(start))) ||
		info.Size() > firstBytes && info.Size() <= largestWhole && !isPlain(reader.Read(path))
}

func isPlain(items []receipt.Item, err error) bool {
	return err == nil && len(items) == 1 && items[0].Format == receipt.Plain
}
