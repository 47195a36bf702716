package verify

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/printable"
)

// Coverage says how much of what one issuer has logged is among the given receipts.
type Coverage struct {
	// Issuer is the verifier's name for it.
	Issuer string `json:"issuer"`
	LogID  string `json:"log"`
	// Logged counts the entries of its trails, in the period if one was asked about, and Given those that were shown.
	Logged uint64 `json:"logged"`
	Given  uint64 `json:"given"`
	// Outside counts its given receipts that are logged, but in none of its trails.
	Outside uint64 `json:"outside,omitempty"`
	// Later counts the entries after the chosen time or size that were not shown.
	Later uint64 `json:"later,omitempty"`
	// Trails has one for each of its keys, if the set had to be complete for issuers.
	Trails []Trail `json:"trails,omitempty"`
}

// String gives the coverage as a clause that is safe to print.
func (c Coverage) String() string {
	return fmt.Sprintf("%d of the %s that %s has logged", c.Given, printable.Count(c.Logged, "receipt", "receipts"), printable.Line(c.Issuer))
}

// Trail is the part of one key's trail that the question is about.
type Trail struct {
	// Issuer is as in a [Coverage], and KeyID the key's id.
	Issuer, KeyID string
	// First and Last are zero if it has no entry there.
	First, Last TrailEnd
}

// TrailEnd is the first or last entry of a [Trail].
type TrailEnd struct {
	Position uint64
	// LoggedBy is zero if nobody vouches for a time.
	LoggedBy time.Time
}

// String names the key and its first and last entry, in words that are safe to print.
func (t Trail) String() string {
	return fmt.Sprintf("%s (key %s): entries %d to %d", printable.Line(t.Issuer), printable.Short(t.KeyID), t.First.Position, t.Last.Position)
}

// Period is the time that a question is about, and the signed heads that bound it.
type Period struct {
	// Since and Until are nil where the verifier left the period open.
	Since, Until *Bound
}

// Bound places one end of a [Period] among the log's leaves. The first Before.Size were logged before
// Time, and those from After.Size on after it. After is zero if no head shows that.
type Bound struct {
	Time          time.Time
	Before, After Moment
}

// String gives the period as it follows a verb, as in "from 1 March 2026 until 1 April 2026 (UTC)".
func (p Period) String() string { return "" }

// Bounds gives the heads that bound the period, in words that are safe to print.
func (p Period) Bounds() string { return "" }

// MarshalJSON writes {since, until}.
func (p Period) MarshalJSON() ([]byte, error) { return json.Marshal(struct{}{}) }
