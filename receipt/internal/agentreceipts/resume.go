package agentreceipts

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

var errNoWAL = fmt.Errorf("%w. SQLite keeps a database's newest rows in the -wal file beside it, and there is none here: "+
	"if this is a copy, copy the -wal file too", format.ErrEmpty)

func (p *progress) readDatabase(c *Collector, name, path string) error {
	return withDatabase(path, func(d databaseFiles) error {
		same := p.state.equal(d.state)
		if same && p.state.settled && !d.locked {
			return p.outcome
		}
		next := *p
		if p.state.info == nil || !os.SameFile(p.state.info, d.state.info) {
			next = progress{kind: database}
		}
		var err error
		next.state = d.state
		next.outcome = next.collect(c, name, func(emit func(rawReceipt)) error {
			// With no writer at work, a change that adds no row is a replacement.
			err = next.readTable(d, !same && !d.locked, emit)
			return err
		})
		if err != nil {
			return err
		}
		if !errors.As(next.outcome, new(*os.PathError)) { // such an error may be temporary
			*p = next
		}
		return next.outcome
	})
}

// readTable emits the rows after the last one read, or all if that one has changed.
func (p *progress) readTable(d databaseFiles, mustGrow bool, emit func(rawReceipt)) error {
	var last rawReceipt
	var after *int64
	err := d.view(func(tx *sql.Tx) error {
		t, err := openTable(tx)
		if t == nil || err != nil {
			return err
		}
		if p.receipts > 0 && t.hasRowID && p.canGoOn(tx, mustGrow) {
			after = &p.row
		} else {
			p.rewind()
		}
		err = t.rows(tx, after, func(raw rawReceipt) {
			last = raw
			emit(raw)
		})
		if err != nil || after != nil {
			return err
		}
		return checkIndexes(tx)
	})
	if last.row != nil {
		p.row, p.lastRead = last.row.id, sha256.Sum256([]byte(last.text))
	} else if err == nil && after == nil && d.state.wal == nil {
		return errNoWAL
	}
	return err
}

// canGoOn reports that the last row read is as it was.
func (p *progress) canGoOn(tx *sql.Tx, mustGrow bool) bool {
	var text []byte
	var newest int64
	err := tx.QueryRow(`SELECT `+bounded("receipt_json")+`, (SELECT max(rowid) FROM receipts) FROM receipts WHERE rowid = ?`, p.row).Scan(&text, &newest)
	return err == nil && sha256.Sum256(text) == p.lastRead && (!mustGrow || newest != p.row)
}
