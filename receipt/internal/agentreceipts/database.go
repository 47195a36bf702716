package agentreceipts

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

var errOtherDatabase = errors.New("this SQLite database has no table of Agent Receipts")

// columns are the unsigned copies beside receipt_json, and what each copies.
var columns = [...]struct {
	name   string
	member []string
}{
	{"receipt_hash", nil},
	{"id", []string{"id"}},
	{"chain_id", []string{"credentialSubject", "chain", "chain_id"}},
	{"sequence", []string{"credentialSubject", "chain", "sequence"}},
	{"previous_receipt_hash", []string{"credentialSubject", "chain", "previous_receipt_hash"}},
	{"action_type", []string{"credentialSubject", "action", "type"}},
	{"tool_name", []string{"credentialSubject", "action", "tool_name"}},
	{"risk_level", []string{"credentialSubject", "action", "risk_level"}},
	{"timestamp", []string{"credentialSubject", "action", "timestamp"}},
	{"status", []string{"credentialSubject", "outcome", "status"}},
	{"issuer_id", []string{"issuer", "id"}},
	{"principal_id", []string{"credentialSubject", "principal", "id"}},
}

// columnSet has a bit for each of columns.
type columnSet uint16

func (set columnSet) String() string {
	var names []string
	for i, column := range columns {
		if set&(1<<i) != 0 {
			names = append(names, column.name)
		}
	}
	return strings.Join(names, ", ")
}

type row struct {
	id int64
	// copies holds the columns that the table has, joined by separator. One value
	// is much cheaper to fetch than twelve.
	copies  string
	present columnSet
}

const separator = "\x1f"

// disagreements returns the columns that do not say what the receipt does.
func (w *row) disagreements(receipt jsjson.Value, r *record) (differing columnSet) {
	rest := w.copies
	for i, column := range columns {
		if w.present&(1<<i) == 0 {
			continue
		}
		var copied, want string
		switch member := receipt.Get(column.member...); {
		case column.member == nil:
			if want = format.DigestText(r.hash); r.otherHash != nil && !strings.HasPrefix(rest, want) {
				want = format.DigestText(*r.otherHash)
			}
		case member.IsNumber():
			want = member.String()
		default:
			want = member.Text()
		}
		if after, ok := strings.CutPrefix(rest, want+separator); ok {
			rest = after
			continue
		}
		// Rows from before a store gained tool_name have it empty.
		if copied, rest, _ = strings.Cut(rest, separator); copied != "" || column.name != "tool_name" {
			differing |= 1 << i
		}
	}
	return differing
}

func (p *progress) readDatabase(c *Collector, name, path string) error {
	return withStore(path, func(s store) error {
		same := p.stamp.equal(s.stamp)
		if same && p.stamp.aged && !s.locked {
			return p.outcome
		}
		next := *p
		if p.stamp.info == nil || !os.SameFile(p.stamp.info, s.stamp.info) {
			next = progress{kind: database}
		}
		in := c.newIntake(name)
		// With no writer at work, a change that adds no row is a replacement.
		err := s.view(func(tx *sql.Tx) error { return next.readRows(tx, !same && !s.locked, in.add) })
		next.stamp, next.outcome = s.stamp, next.finish(in, err)
		if err != nil {
			return err
		}
		if !errors.As(next.outcome, new(*os.PathError)) { // such a fault may pass
			*p = next
		}
		return next.outcome
	})
}

// readRows emits the rows after the last one read, or all if that one has changed.
func (p *progress) readRows(tx *sql.Tx, mustGrow bool, emit func(piece)) error {
	copies, present, err := selectCopies(tx)
	if err != nil {
		return err
	}
	if p.pieces > 0 {
		var text []byte
		var last int64
		err := tx.QueryRow(`SELECT receipt_json, (SELECT max(rowid) FROM receipts) FROM receipts WHERE rowid = ?`, p.row).Scan(&text, &last)
		if err != nil || sha256.Sum256(text) != p.seal || mustGrow && last == p.row {
			p.pieces, p.damage = 0, nil
		}
	}
	if p.pieces == 0 {
		p.row = math.MinInt64
	}
	rows, err := tx.Query(fmt.Sprintf(`SELECT rowid, iif(octet_length(receipt_json) <= %d, receipt_json, NULL), %s FROM receipts WHERE rowid > ? ORDER BY rowid`,
		format.MaxReceiptBytes, copies), p.row)
	if err != nil {
		return err
	}
	defer rows.Close()
	var text sql.NullString
	before := p.row
	for rows.Next() {
		w := &row{present: present}
		if err := rows.Scan(&w.id, &text, &w.copies); err != nil {
			return err
		}
		p.row = w.id
		emit(piece{text: text.String, row: w})
	}
	if p.row != before {
		p.seal = sha256.Sum256([]byte(text.String))
	}
	return rows.Err()
}

// selectCopies returns the SQL for a row's copies.
func selectCopies(tx *sql.Tx) (expression string, present columnSet, err error) {
	var names string
	err = tx.QueryRow(`SELECT ',' || ifnull(lower(group_concat(c.name)), '') || ','
		FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND lower(t.name) = 'receipts'`).Scan(&names)
	if err != nil {
		return "", 0, err
	}
	if !strings.Contains(names, ",receipt_json,") {
		return "", 0, errOtherDatabase
	}
	expression = "concat(''"
	for i, column := range columns {
		if strings.Contains(names, ","+column.name+",") {
			expression += `, "` + column.name + `", '` + separator + `'`
			present |= 1 << i
		}
	}
	return expression + ")", present, nil
}
