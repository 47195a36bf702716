// Package custody reads and checks agent-custody's receipt bundles, format v0.2.
//
// A bundle is {"envelope", "treeHead", "inclusion"}: a DSSE envelope around an
// in-toto statement, a signed tree head, and the proof that joins them. Its leaf
// is the envelope in canonical form. Checks have the names and the order that
// agent-custody's own verifier gives them.
package custody

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// The formats of this package's items.
const (
	ReceiptFormat       = "agent-custody"
	AuthorizationFormat = "agent-custody-authorization"
)

// sniffBytes is read of every file, to see whether it can be JSON.
const sniffBytes = 4 << 10

var bundleMembers = []string{"envelope", "treeHead", "inclusion"}

// spoiltStart matches a bundle whose first character is damaged or gone, or that
// was pasted after a comment or a code fence.
var spoiltStart = regexp.MustCompile("^\\s*((```|//|/\\*|#).*\n)?" + `\s*\S?\s*"(` + strings.Join(bundleMembers, "|") + `)"\s*:`)

// Read is the [format.Reader] for a receipt bundle or a lone authorization.
func Read(source *format.Source) ([]format.Item, error) {
	text, whole, err := candidateText(source)
	if err != nil || text == "" {
		return nil, err
	}
	file, repeats, err := jsjson.ParseWithRepeats(strings.TrimRight(text, " \t\r\n")) // an editor ends a cut file with a newline
	switch {
	case !meantAsBundle(file) && !brokenBundle(text, file, err):
		if meantAsBundle(file.Index(0)) {
			return nil, errors.New("this is a list of agent-custody receipts: save each in a file of its own")
		}
		return nil, nil
	case !whole:
		return nil, fmt.Errorf("this agent-custody receipt is larger than the %d MiB allowed", format.MaxReceiptBytes>>20)
	case errors.Is(err, jsjson.ErrLimit):
		return nil, fmt.Errorf("this agent-custody receipt cannot be read: %w", err)
	case err != nil:
		return nil, damaged(err)
	}
	b := newBundle(file, format.Own)
	if err := b.malformed(); err != nil {
		return nil, damaged(err)
	}
	b.repeats = b.repeats || repeats
	return []format.Item{b.item()}, nil
}

func damaged(cause error) error {
	return fmt.Errorf("this agent-custody receipt is damaged (%w): get a fresh copy from its issuer", cause)
}

// candidateText returns "" for a file that is not worth parsing.
func candidateText(source *format.Source) (text string, whole bool, err error) {
	text, _, err = source.Text(sniffBytes)
	if start := strings.TrimSpace(text); err != nil || start != "" && start[0] != '{' && start[0] != '[' && !spoiltStart.MatchString(start) {
		return "", false, err
	}
	text, whole, err = source.Text(format.MaxReceiptBytes)
	mentions := func(name string) bool { return strings.Contains(text, `"`+name+`"`) }
	if err != nil || !slices.ContainsFunc(bundleMembers, mentions) && !mentions(statementType) {
		return "", false, err
	}
	return text, whole, nil
}

// meantAsBundle goes by the shape of the members, since their names alone are ordinary words.
func meantAsBundle(file jsjson.Value) bool {
	named, shaped := 0, 0
	for i, hasShape := range []bool{
		file.Get("envelope", "payloadType").Text() == statementType,
		file.Get("treeHead", "payloadType").Text() == checkpoint.HeadType,
		file.Get("inclusion", "leafIndex").Exists(),
	} {
		if file.Get(bundleMembers[i]).Exists() {
			named++
		}
		if hasShape {
			shaped++
		}
	}
	if file.Get("checkpoint").Exists() && !file.Get("envelope").Exists() {
		return false // a saved answer of a log
	}
	return shaped >= 2 || shaped == 1 && named == len(bundleMembers) ||
		holdsStatement(file.Get("envelope")) || holdsStatement(file)
}

func holdsStatement(v jsjson.Value) bool {
	payload, err := checkpoint.Envelope{Payload: v.Get("payload").Text()}.UnverifiedPayload()
	if err != nil {
		return false
	}
	statement, _ := jsjson.Parse(string(payload)) // the part before an error will do
	return strings.HasPrefix(statement.Get("predicateType").Text(), predicateTypePrefix)
}

// brokenBundle recognises a bundle that stopped being JSON before its shape showed.
func brokenBundle(text string, read jsjson.Value, err error) bool {
	if err == nil || !read.IsObject() && !spoiltStart.MatchString(text) {
		return false
	}
	// A crash can leave zeros where the end of a file should be.
	cut := errors.Is(err, jsjson.ErrTruncated) || errors.Is(err, jsjson.ErrLimit) || strings.HasSuffix(text, "\x00")
	if read.Get("envelope", "payloadType").Text() == statementType || cut && startsAsBundle(read) {
		return true
	}
	// Damage in one place leaves most of the marks of a bundle standing.
	marks := 0
	for _, mark := range []string{"envelope", "treeHead", "inclusion", "leafIndex", statementType, checkpoint.HeadType} {
		if strings.Contains(text, `"`+mark+`"`) {
			marks++
		}
	}
	return marks >= 5
}

// startsAsBundle reports that all that was read of a cut file fits a bundle.
func startsAsBundle(read jsjson.Value) bool {
	inner := []string{"payload", "payloadType", "signatures", "hashes", "leafIndex", "treeSize"}
	foreign := func(m jsjson.Member) bool { return m.Value.Exists() && !slices.Contains(inner, m.Name) }
	found := false
	for _, m := range read.Members() {
		known := slices.Contains(bundleMembers, m.Name)
		if m.Value.Exists() && (!known || !m.Value.IsObject() || slices.ContainsFunc(m.Value.Members(), foreign)) {
			return false
		}
		found = found || known
	}
	return found
}

var workingDirs = map[string]string{
	"salts":  "it holds the salts that open withheld values, which are secrets and not receipts",
	"outbox": "it holds receipts that still wait for their issuer's log, and have no tree head yet",
}

// SkipDir recognises an issuer's salts/ and outbox/. Those are ordinary names, so
// a file named for a receipt id must lie in the directory or beside it.
func SkipDir(path string) (reason string, skip bool) {
	reason, known := workingDirs[filepath.Base(path)]
	if known && (holdsReceiptNames(path) || holdsReceiptNames(filepath.Join(path, ".."))) {
		return reason, true
	}
	return "", false
}

func holdsReceiptNames(dir string) bool {
	entries, _ := os.ReadDir(dir) // the walker reports a directory that it cannot read
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		id, _, _ := strings.Cut(entry.Name(), ".")
		return uuidPattern.MatchString(id) && filepath.Ext(entry.Name()) == ".json"
	})
}
