// Package agentreceipts reads and checks Agent Receipts: signed, hash-chained
// credentials, which Obsigna and mcp-proxy keep in SQLite and print as JSON.
//
// A file is cut into receipts (scan.go, database.go), and each is parsed, hashed
// and matched to the key that signed it, on every core (intake.go). Only a small
// record is kept. The records of one chain id are then sorted and split by key
// (assemble.go), and walked once for the chain rules (walk.go).
package agentreceipts

import (
	"errors"
	"strings"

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
	if err != nil || kind == foreign {
		return nil, err
	}
	if err = c.readFile(source, kind); errors.Is(err, errOtherDatabase) {
		return nil, nil
	}
	return []format.Item{}, err
}

type fileKind int

const (
	foreign fileKind = iota
	jsonText
	database
)

func recognise(source *format.Source) (fileKind, error) {
	text, whole, err := source.Text(sniffBytes)
	if err != nil {
		return foreign, err
	}
	if strings.HasPrefix(text, sqliteMagic) {
		return database, nil
	}
	ours, undecided := holdsReceipts(text, whole)
	if undecided {
		if text, _, err = source.Text(format.MaxReceiptBytes); err != nil {
			return foreign, err
		}
		ours, _ = holdsReceipts(text, true)
	}
	if ours {
		return jsonText, nil
	}
	return foreign, nil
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
func holdsReceipts(text string, whole bool) (ours, undecided bool) {
	text = strings.Trim(text, sniff.Space)
	isJSON := strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
	if whole && isJSON && len(text) < sniffBytes && isStub(text) {
		return true, false
	}
	found := sniff.Count(text, marks)
	if found == 0 {
		return false, !whole && (isJSON || text == "")
	}
	first, repeats, err := jsjson.ParseWithRepeats(text) // the part before an error will do
	if isReceipt(first) || isExport(first) || first.Any(isReceipt) || first.Get("receipts").Any(isReceipt) {
		return true, false
	}
	if found >= enoughMarks && (first.Get("chainId").Exists() && first.Get("exportedAt").Exists() || (err != nil || repeats) && startsAsOurs(text, first)) {
		return true, false
	}
	return false, !whole && isJSON
}

// startsAsOurs judges a broken text by what could be read of it.
func startsAsOurs(text string, read jsjson.Value) bool {
	if read.IsArray() && read.Len() == 1 {
		read = read.Index(0)
	}
	return read.HasOnly(ownMembers...) || damagedStart.MatchString(text[:min(len(text), sniffBytes)])
}

// isStub recognises an empty list, and a file cut before it could name its format.
func isStub(text string) bool {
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
		hasReceiptType(v) || v.Get("credentialSubject", "chain", "previous_receipt_hash").Exists()
}

func hasReceiptType(v jsjson.Value) bool {
	return v.Get("type").Any(func(name jsjson.Value) bool { return name.Text() == "AgentReceipt" || name.Text() == "AIActionReceipt" })
}

// isExport recognises the wrapper of an export that may have no receipts.
func isExport(v jsjson.Value) bool {
	return v.Get("chainId").IsString() && v.Get("receipts").Exists() && v.Get("receipts").Len() == 0 && v.HasOnly(ownMembers...)
}
