package verify

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/receipt"
)

// Call is what one receipt of a report shows. All but Position are zero unless
// an issuer key signed it and no check failed. Its text comes from outside: escape it before showing it.
type Call struct {
	// Position is the receipt's number in a chain or a bundle, or 0.
	Position uint64
	// Signer is the verifier's name for the key that signed.
	Signer        string
	Tool, Outcome string
	// Time is the issuer's word. LoggedBy is when the log, or under a policy a quorum, shows that the receipt existed.
	Time, LoggedBy time.Time
}

// Calls yields one call for each of the report's receipts. A plain or unreadable file has none.
func (r Report) Calls() iter.Seq[Call] {
	if r.calls == nil {
		return slices.Values([]Call(nil))
	}
	return r.calls
}

// callsOf is lazy, since most runs show no calls and a chain may have millions.
func callsOf(t *trusted, q *question, tree *treeView, it *item, r Report) iter.Seq[Call] {
	shown := r.SignatureVerified && r.Verdict != NotVerified && r.Verdict != ""
	logged := r.Basis.LogKeyID != ""
	return func(yield func(Call) bool) {
		for i, leaf := range it.Leaves {
			if leaf.Role != receipt.Own || it.Format == receipt.Plain {
				continue
			}
			call := Call{Position: leaf.Position}
			if shown && leaf.Signer != nil {
				call.Signer, call.Time = receipt.SignerName(t.receipts, *leaf.Signer), cmp.Or(leaf.ActionTime, leaf.Time, it.Time)
				call.Tool, call.Outcome = leaf.Tool, leaf.Outcome
				if logged && it.places[i].found {
					_, call.LoggedBy = existence(t, q, tree, &it.places[i])
				}
			}
			if !yield(call) {
				return
			}
		}
	}
}
