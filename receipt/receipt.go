// Package receipt recognises a file by its content, gives the leaves that a log
// holds for it, and runs its own checks. It never contacts a log.
//
// A file that is nearly a known receipt (a byte order mark, CRLF, other spacing
// or member order) is that receipt. A damaged one is an error. Any other file
// is one item of format [Plain].
//
// To read an Agent Receipts database, a program must link a database/sql driver
// named "sqlite", by importing modernc.org/sqlite.
package receipt

import (
	"fmt"
	"io"
	"os"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/agentics"
	"github.com/receiptlog/receiptlog/receipt/internal/agentreceipts"
	"github.com/receiptlog/receiptlog/receipt/internal/custody"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/liyagent"
)

// The values of an [Item]'s Format.
const (
	// Custody is an agent-custody receipt bundle, saved as <id>.json.
	Custody = custody.ReceiptFormat
	// CustodyAuthorization is a precommit alone, saved as <id>.authorization.json.
	// It shows that a call was permitted, not that it ran.
	CustodyAuthorization = custody.AuthorizationFormat
	// Liyagent is a trust ledger bundle or an evidence pack. It is partly checked at best.
	Liyagent = liyagent.Format
	// Agentics is one receipt of that service. It is partly checked at best.
	Agentics = agentics.Format
	// AgentReceipts is one chain of Agent Receipts, as Obsigna and mcp-proxy write them.
	AgentReceipts = agentreceipts.Format
	// Plain is any file that is no receipt. It has no checks.
	Plain = format.Plain
)

// SkipDir tells a directory walker whether a subdirectory is an issuer's working
// state rather than receipts, such as agent-custody's salts/ and outbox/. The
// walker should show the reason: what it skips is neither logged nor verified.
func SkipDir(path string) (reason string, skip bool) { return custody.SkipDir(path) }

// SkipFile tells a directory walker whether a file is only a part of another, as
// a SQLite database's -wal, -shm and -journal files are.
func SkipFile(path string) (reason string, skip bool) { return agentreceipts.SkipFile(path) }

// IsLone reports whether a file is a single receipt out of a chain, rather than
// a database, list or export, however few those hold.
func IsLone(path string) bool { return agentreceipts.IsLone(path) }

// ReadEarlierKeys reads the keys that rotations left beside an issuer's key file,
// as <keyFile>.rotated-*, for the EarlierIssuerKeys of [Options]. It passes over
// a file that holds no public key.
func ReadEarlierKeys(keyFile string) []checkpoint.PublicKey {
	return agentreceipts.ReadEarlierKeys(keyFile)
}

// WriteJSONL streams the receipts of an Agent Receipts database or JSON file to
// w, one on each line, unchecked. Read back, they give the same leaves.
func WriteJSONL(w io.Writer, path string) error { return agentreceipts.WriteJSONL(w, path) }

// ReadDisclosure reads an agent-custody disclosure file.
func ReadDisclosure(path string) (*Disclosure, error) { return format.ReadDisclosure(path) }

// ParseCaptureKey reads a key given as 64 hex or 44 base64 characters.
func ParseCaptureKey(text string) (*CaptureKey, error) { return format.ParseCaptureKey(text) }

// ParseFingerprint reads one of the IssuerFingerprints of [Options]: 64 hex
// characters in any letter case, with or without colons and "sha256:".
func ParseFingerprint(text string) (checkpoint.Hash, error) { return liyagent.ParseFingerprint(text) }

// ReadLiyagentKeys reads the ListedIssuerKeys of [Options] from a saved
// /.well-known/liyagent-audit-key.json.
func ReadLiyagentKeys(path string) ([]ListedKey, error) { return liyagent.ReadKeys(path) }

// A file that is still being written gives one of these, for [errors.Is].
var (
	// ErrIncomplete reports a file of chained receipts that ends inside one, or
	// inside their list. The receipts before that place have been read.
	ErrIncomplete = format.ErrIncomplete
	// ErrEmpty reports a database, list or export that holds no receipts.
	ErrEmpty = format.ErrEmpty
)

// Read returns the items in one file: at least one, or an error that names the
// file. Knowing no keys, it gives chains no slots, and keeps their signed bytes
// for Check. A [Reader] is told the keys first.
func Read(path string) ([]Item, error) {
	reader := Reader{chains: agentreceipts.NewCollector(Options{}, true)}
	items, err := reader.Read(path)
	if err != nil {
		return nil, err
	}
	return append(items, reader.Chains()...), nil
}

// Reader reads files that belong together, and joins each chain's receipts,
// whatever files and order they come in. It is safe for concurrent use.
type Reader struct{ chains *agentreceipts.Collector }

// NewReader returns a reader that checks chained receipts' signatures as it reads,
// under the IssuerKeys and EarlierIssuerKeys of options. Give each chain's Check
// the same keys: under others, its signatures are NotChecked.
func NewReader(options Options) *Reader {
	return &Reader{chains: agentreceipts.NewCollector(options, false)}
}

// Read returns a file's self-contained items. For a file of chained receipts it
// returns none, and keeps the receipts for [Reader.Chains]: after an error too,
// those that could be read.
//
// Reading such a file again adds only what is new, and repeats the error of
// damage that is still there. A replaced file is read afresh, but receipts that were
// read before are kept. Any other file is read whole each time.
func (r *Reader) Read(path string) ([]Item, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source := format.NewSource(path, file)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		source.File = file
	}
	return r.read(source)
}

// ReadStream is [Reader.Read] for content that has a name, but is no file.
func (r *Reader) ReadStream(name string, content io.Reader) ([]Item, error) {
	return r.read(format.NewSource(name, content))
}

func (r *Reader) read(source *format.Source) (items []Item, err error) {
	// The last takes any file.
	for _, read := range []format.Reader{r.chains.Read, custody.Read, liyagent.Read, agentics.Read, format.ReadPlain} {
		if items, err = read(source); err != nil {
			return nil, fmt.Errorf("%s: %w", source.Path, err)
		}
		if items != nil {
			break
		}
	}
	return items, nil
}

// Chains returns the chains that have gained receipts since the last call, each
// with all of its receipts so far, ordered by format and id. Their leaves are
// shared with later calls, so do not change them. A chain may show gaps until
// every Read has returned.
func (r *Reader) Chains() []Item { return r.chains.Chains() }
