package agentreceipts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

const maxLoneBytes = 4 << 20

// Whoever names such a file asks about whole chains, whatever has been put in it.
var listExtensions = []string{".jsonl", ".ndjson", ".db", ".sqlite", ".sqlite3"}

// IsLone reports whether a file is one receipt, and not a list that was cut to
// one.
func IsLone(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxLoneBytes ||
		slices.Contains(listExtensions, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	text, err := disk.ReadText(path, maxLoneBytes)
	if err != nil {
		return false
	}
	value, err := jsjson.Parse(string(text))
	return err == nil && isReceipt(value)
}
