package agentreceipts

import (
	"strconv"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

type column struct {
	name   string
	member []string // nil for the receipt's hash
}

// columns are the unsigned copies beside receipt_json, and what each copies.
var columns = []column{
	{"receipt_hash", nil},
	{"id", []string{"id"}},
	{"chain_id", []string{"credentialSubject", "chain", "chain_id"}},
	{"sequence", []string{"credentialSubject", "chain", "sequence"}},
	{"previous_receipt_hash", linkPath},
	{"action_type", []string{"credentialSubject", "action", "type"}},
	{"tool_name", []string{"credentialSubject", "action", "tool_name"}},
	{"risk_level", []string{"credentialSubject", "action", "risk_level"}},
	{"timestamp", []string{"credentialSubject", "action", "timestamp"}},
	{"status", []string{"credentialSubject", "outcome", "status"}},
	{"issuer_id", []string{"issuer", "id"}},
	{"principal_id", []string{"credentialSubject", "principal", "id"}},
}

type row struct {
	id      int64
	columns []column
	values  []any // as the driver gives them
}

// contradictions names the columns that do not say what the receipt does.
func (w *row) contradictions(content jsjson.Value, r *record) (differing names) {
	for i, c := range w.columns {
		var agrees bool
		switch value := w.values[i]; {
		case c.member == nil:
			_, agrees = r.findForm(func(_ form, hash checkpoint.Hash) bool { return value == format.DigestText(hash) })
		case c.name == "tool_name" && isBlank(value): // as in the rows from before a store gained this column
			agrees = true
		default:
			agrees = copies(value, content.Get(c.member...))
		}
		if !agrees {
			differing.add("the column " + c.name)
		}
	}
	return differing
}

func isBlank(value any) bool { return value == nil || value == "" }

// copies reports that a column's value is the member's. A BLOB never is, since a query for that text would miss its row.
func copies(value any, member jsjson.Value) bool {
	if n, ok := member.Int(); ok {
		return value == n || value == strconv.FormatInt(n, 10)
	}
	return !member.IsSet() && isBlank(value) || member.IsString() && (value == member.Text() || value == jsjson.WellFormed(member.Text()))
}
