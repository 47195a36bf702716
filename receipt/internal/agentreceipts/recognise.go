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
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// Format names this format. It is part of every slot.
const Format = "agent-receipts"

const (
	sniffBytes    = 8 << 10
	contextPrefix = "https://agentreceipts.ai/context/"
	jsonSpace     = " \t\r\n"
)

// Read is the [format.Reader] for a database or any JSON form.
func Read(source *format.Source) ([]format.Item, error) {
	kind, err := recognise(source)
	if err != nil || kind == foreign {
		return nil, err
	}
	err = format.Collect(source.Run, Format, newCollector).read(source, kind)
	if errors.Is(err, errOtherDatabase) {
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
	ours, undecided := sniff(text, whole)
	if undecided {
		if text, _, err = source.Text(format.MaxReceiptBytes); err != nil {
			return foreign, err
		}
		ours, _ = sniff(text, true)
	}
	if ours {
		return jsonText, nil
	}
	return foreign, nil
}

// spoiltStart matches receipts whose first character or line is damaged, or is a
// heading, a comment or a code fence.
var spoiltStart = regexp.MustCompile(`^\s*(.*\n)?[\s\[{]*\S?[\s\[{]*"(@context|chainId|credentialSubject)"\s*:`)

// sniff decides by the start of a file, or is undecided until it sees more.
func sniff(text string, whole bool) (ours, undecided bool) {
	text = strings.Trim(text, jsonSpace)
	isJSON := strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
	if whole && isJSON && len(text) < sniffBytes && isStub(text) {
		return true, false
	}
	marks := countMarks(text)
	if marks == 0 {
		return false, !whole && (isJSON || text == "")
	}
	first, repeats, err := jsjson.ParseWithRepeats(text) // the part before an error will do
	if isReceipt(first) || isExport(first) || holdsReceipt(first) || holdsReceipt(first.Get("receipts")) {
		return true, false
	}
	// Damage in one place leaves most of a receipt's marks standing.
	if marks >= 4 && (first.Get("chainId").Exists() && first.Get("exportedAt").Exists() || (err != nil || repeats) && startsAsOurs(text, first)) {
		return true, false
	}
	return false, !whole && isJSON
}

// startsAsOurs judges a broken text by what could be read of it.
func startsAsOurs(text string, read jsjson.Value) bool {
	if read.IsArray() && read.Len() == 1 {
		read = read.Index(0)
	}
	return read.IsObject() && lacksForeignMembers(read) || spoiltStart.MatchString(text[:min(len(text), sniffBytes)])
}

func countMarks(text string) (n int) {
	for _, mark := range []string{
		`"AgentReceipt"`, `"AIActionReceipt"`, `"` + contextPrefix, `"urn:receipt:`,
		`"credentialSubject"`, `"previous_receipt_hash"`, `"proofValue"`, `"chainId"`,
	} {
		if strings.Contains(text, mark) {
			n++
		}
	}
	return n
}

// isStub recognises an empty list, and a file cut before it could name its format.
func isStub(text string) bool {
	text = strings.Join(strings.Fields(text), "")
	const start = `{"@context":["https://www.w3.org/ns/credentials/v2","` + contextPrefix
	const exportStart = `{"chainId":"`
	cut := strings.TrimPrefix(text, "[")
	if strings.HasPrefix(text, exportStart) {
		read, err := jsjson.Parse(text)
		return errors.Is(err, jsjson.ErrTruncated) && lacksForeignMembers(read) && read.Get("receipts").Index(0).Without("@context").Len() <= 1
	}
	return text == "[]" || len(cut) >= len(`{"@`) && strings.HasPrefix(start, cut)
}

var ownMembers = []string{
	"@context", "id", "type", "version", "issuer", "issuanceDate", "credentialSubject", "proof",
	"chainId", "count", "exportedAt", "receipts",
}

// lacksForeignMembers reports that what was read of a broken object fits a receipt or an export.
func lacksForeignMembers(read jsjson.Value) bool {
	return !slices.ContainsFunc(read.Members(), func(m jsjson.Member) bool {
		return m.Value.Exists() && !slices.Contains(ownMembers, m.Name)
	})
}

func isReceipt(v jsjson.Value) bool {
	for context := range v.Get("@context").Elements() {
		if strings.HasPrefix(context.Text(), contextPrefix) {
			return true
		}
	}
	return hasReceiptType(v) || v.Get("credentialSubject", "chain", "previous_receipt_hash").Exists()
}

func hasReceiptType(v jsjson.Value) bool {
	for name := range v.Get("type").Elements() {
		if name.Text() == "AgentReceipt" || name.Text() == "AIActionReceipt" {
			return true
		}
	}
	return false
}

func holdsReceipt(list jsjson.Value) bool {
	for element := range list.Elements() {
		if isReceipt(element) {
			return true
		}
	}
	return false
}

// isExport recognises the wrapper of an export that may have no receipts.
func isExport(v jsjson.Value) bool {
	return v.Get("chainId").IsString() && v.Get("receipts").Exists() && v.Get("receipts").Len() == 0 && lacksForeignMembers(v)
}
