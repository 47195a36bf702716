// Package agentreceipts reads and checks Agent Receipts: signed, hash-chained
// credentials, which Obsigna and mcp-proxy keep in SQLite and print as JSON.
//
// A file is cut into receipts (scan.go, table.go) from where its last read ended
// (file.go, resume.go). On every core, each is parsed, hashed and matched to the key that signed
// it (signers.go), and only a small record is kept (record.go), with the names of what no
// signature covers (unsigned.go). The records of one chain id are then sorted and split
// by key (group.go), and walked once for the chain rules (walk.go). Keys (lineage.go)
// and ids (ids.go) are judged across all chains. A chain that is not in one piece is also cut into runs (runs.go).
package agentreceipts

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
)

// Format names this format. It is part of every slot.
const Format = "agent-receipts"

const (
	sniffBytes    = 8 << 10
	contextPrefix = "https://agentreceipts.ai/context/"
)

// Read is the [format.Reader] for a database or any JSON form.
func (c *Collector) Read(source *format.Source) ([]format.Item, error) {
	kind, err := recognise(source)
	if err != nil || kind == otherFile {
		return nil, err
	}
	if err = c.readFile(source, kind); errors.Is(err, errOtherDatabase) {
		return nil, nil
	}
	return []format.Item{}, err
}

type fileKind int

const (
	otherFile fileKind = iota
	jsonText
	database
)

func recognise(source *format.Source) (fileKind, error) {
	text, whole, err := source.Text(sniffBytes)
	if err != nil {
		return otherFile, err
	}
	if strings.HasPrefix(text, sqliteMagic) {
		return database, nil
	}
	found, undecided := holdsReceipts(text, whole)
	if undecided {
		if text, _, err = source.Text(format.MaxReceiptBytes); err != nil {
			return otherFile, err
		}
		found, _ = holdsReceipts(text, true)
	}
	if found {
		return jsonText, nil
	}
	return otherFile, nil
}

var (
	// Any first line may stand before receipts, such as a column's name.
	damagedStart = sniff.Start("", sniff.Brackets, sniff.Member("@context", "chainId", "credentialSubject"))
	marks        = []string{
		`"AgentReceipt"`, `"AIActionReceipt"`, `"` + contextPrefix, `"urn:receipt:`,
		`"credentialSubject"`, `"previous_receipt_hash"`, `"proofValue"`, `"chainId"`,
	}
	// ownMembers are those of a receipt and of an export.
	ownMembers = []string{
		"@context", "id", "type", "version", "issuer", "issuanceDate", "credentialSubject", "proof",
		"chainId", "count", "exportedAt", "receipts",
	}
)

// enoughMarks is how many of marks a damaged file must have.
const enoughMarks = 4

// holdsReceipts decides by the start of a file, or is undecided until it sees more.
func holdsReceipts(text string, whole bool) (found, undecided bool) {
	text = strings.Trim(text, sniff.Space)
	isJSON := strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
	if whole && isJSON && len(text) < sniffBytes && isEmptyOrCut(text) {
		return true, false
	}
	marked := sniff.Count(text, marks)
	if marked == 0 {
		return false, !whole && (isJSON || text == "")
	}
	first, repeats, err := jsjson.ParseWithRepeats(text) // the part before an error will do
	if isReceipt(first) || isExport(first) || first.Any(isReceipt) || first.Get("receipts").Any(isReceipt) {
		return true, false
	}
	if marked >= enoughMarks && (first.Get("chainId").Exists() && first.Get("exportedAt").Exists() || (err != nil || repeats) && startsAsReceipts(text, first)) {
		return true, false
	}
	return false, !whole && isJSON
}

// startsAsReceipts judges a damaged text by what could be parsed of it.
func startsAsReceipts(text string, read jsjson.Value) bool {
	if read.IsArray() && read.Len() == 1 {
		read = read.Index(0)
	}
	return read.HasOnly(ownMembers...) || damagedStart.MatchString(text[:min(len(text), sniffBytes)])
}

// isEmptyOrCut recognises an empty list, and a file cut before it could name its format.
func isEmptyOrCut(text string) bool {
	text = strings.Join(strings.Fields(text), "")
	const start = `{"@context":["https://www.w3.org/ns/credentials/v2","` + contextPrefix
	const exportStart = `{"chainId":"`
	cut := strings.TrimPrefix(text, "[")
	if strings.HasPrefix(text, exportStart) {
		read, err := jsjson.Parse(text)
		return errors.Is(err, jsjson.ErrTruncated) && read.HasOnly(ownMembers...) && read.Get("receipts").Index(0).Without("@context").Len() <= 1
	}
	return text == "[]" || len(cut) >= len(`{"@`) && strings.HasPrefix(start, cut)
}

func isReceipt(v jsjson.Value) bool {
	return v.Get("@context").Any(func(context jsjson.Value) bool { return strings.HasPrefix(context.Text(), contextPrefix) }) ||
		hasReceiptType(v) || v.Get(linkPath...).Exists()
}

func hasReceiptType(v jsjson.Value) bool {
	return v.Get("type").Any(func(name jsjson.Value) bool { return name.Text() == "AgentReceipt" || name.Text() == "AIActionReceipt" })
}

// isExport recognises the wrapper of an export that may have no receipts.
func isExport(v jsjson.Value) bool {
	return v.Get("chainId").IsString() && v.Get("receipts").Exists() && v.Get("receipts").Len() == 0 && v.HasOnly(ownMembers...)
}

const maxLoneBytes = 4 << 20

// NamedAsList reports whether a file is named as a database or JSON Lines of receipts is.
func NamedAsList(path string) bool {
	return slices.Contains([]string{".jsonl", ".ndjson", ".db", ".sqlite", ".sqlite3"}, strings.ToLower(filepath.Ext(path)))
}

// IsLone reports whether a file is one receipt, and no list that has yet to grow.
func IsLone(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxLoneBytes || NamedAsList(path) {
		return false
	}
	text, err := disk.ReadText(path, maxLoneBytes)
	if err != nil {
		return false
	}
	value, err := jsjson.Parse(string(text))
	return err == nil && isReceipt(value)
}

// SkipFile recognises the files that SQLite and Obsigna keep beside a database.
func SkipFile(path string) (reason string, skip bool) {
	if filepath.Base(path) == "anchor.ndjson" {
		return "it is Obsigna's anchor file", true
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		if main, found := strings.CutSuffix(path, suffix); found && isDatabase(main) {
			return "it is part of the SQLite database beside it", true
		}
	}
	return "", false
}

// isDatabase counts an empty file, which is how a database starts.
func isDatabase(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(sqliteMagic))))
	return err == nil && (len(start) == 0 || string(start) == sqliteMagic)
}
