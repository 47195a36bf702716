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
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
)

// The formats of this package's items.
const (
	ReceiptFormat       = "agent-custody"
	AuthorizationFormat = "agent-custody-authorization"
)

var bundleMembers = []string{"envelope", "treeHead", "inclusion"}

var (
	damagedStart = sniff.Start(sniff.Comment+"|#", `\s*`, sniff.Member(bundleMembers...))
	// Only a file with one of keyMarks is parsed. A damaged bundle has all but one of marks.
	keyMarks = []string{`"envelope"`, `"treeHead"`, `"inclusion"`, `"` + statementType + `"`}
	marks    = slices.Concat(keyMarks, []string{`"leafIndex"`, `"` + checkpoint.HeadType + `"`})
)

// Reader reads a receipt bundle or a lone authorization. A receipt that one of
// issuers signed gets its slot.
func Reader(issuers []checkpoint.PublicKey) format.Reader {
	return func(source *format.Source) ([]format.Item, error) { return read(source, issuers) }
}

func read(source *format.Source, issuers []checkpoint.PublicKey) ([]format.Item, error) {
	file, err := sniff.Read(source, mayStartBundle, keyMarks, format.MaxReceiptBytes)
	if err != nil || file.Text == "" {
		return nil, err
	}
	root, repeats, err := jsjson.ParseWithRepeats(file.JSON())
	switch {
	case !looksLikeBundle(root) && !isDamagedBundle(file.Text, root, err):
		if looksLikeBundle(root.Index(0)) {
			return nil, errors.New("this is a list of agent-custody receipts: save each in a file of its own")
		}
		return nil, nil
	case !file.Whole:
		return nil, fmt.Errorf("this agent-custody receipt is larger than the %d MiB allowed", format.MaxReceiptBytes>>20)
	case errors.Is(err, jsjson.ErrLimit):
		return nil, fmt.Errorf("this agent-custody receipt cannot be read: %w", err)
	case err != nil:
		return nil, damaged(err)
	}
	b := newBundle(root, format.Own)
	if err := b.malformed(); err != nil {
		return nil, damaged(err)
	}
	b.file, b.repeats = root, repeats
	// Copies, or a leaf would keep the whole statement in memory.
	b.leaf.Tool, b.leaf.Outcome = strings.Clone(format.Shorten(b.tool())), strings.Clone(format.Shorten(b.outcome()))
	b.findSigners(issuers)
	b.identify()
	return []format.Item{b.item()}, nil
}

func damaged(cause error) error {
	return fmt.Errorf("this agent-custody receipt is damaged (%w): get a fresh copy from its issuer", cause)
}

func mayStartBundle(start string) bool {
	start = strings.TrimSpace(start)
	return start == "" || start[0] == '{' || start[0] == '[' || damagedStart.MatchString(start)
}

// looksLikeBundle goes by the shape of the members, since their names alone are ordinary words.
func looksLikeBundle(file jsjson.Value) bool {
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

// isDamagedBundle recognises a bundle that stopped being JSON before its shape showed.
func isDamagedBundle(text string, parsed jsjson.Value, err error) bool {
	if err == nil || !parsed.IsObject() && !damagedStart.MatchString(text) {
		return false
	}
	cut := sniff.Cut(text, err) || errors.Is(err, jsjson.ErrLimit)
	return parsed.Get("envelope", "payloadType").Text() == statementType || cut && startsAsBundle(parsed) ||
		sniff.Count(text, marks) >= len(marks)-1
}

// startsAsBundle reports that all that was parsed of a cut file fits a bundle.
func startsAsBundle(parsed jsjson.Value) bool {
	found := false
	for _, m := range parsed.Members() {
		known := slices.Contains(bundleMembers, m.Name)
		if m.Value.Exists() && (!known || !m.Value.HasOnly("payload", "payloadType", "signatures", "hashes", "leafIndex", "treeSize")) {
			return false
		}
		found = found || known
	}
	return found
}
