package agentreceipts

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

var errOtherDatabase = errors.New("this SQLite database has no table of Agent Receipts")

// IsOtherDatabase reports a SQLite database that has tables, but none of receipts. It reads no row of a table.
func IsOtherDatabase(path string) bool {
	err := withDatabase(path, func(d databaseFiles) error {
		return d.view(func(tx *sql.Tx) error {
			_, err := openTable(tx)
			return err
		})
	})
	return errors.Is(err, errOtherDatabase)
}

// table is whatever answers to the name receipts in one transaction.
type table struct {
	container
	// source is the SQL name to read from.
	source string
	// copies are those of columns that it has.
	copies []column
	// hasRowID says that rowid names a number by which a read can go on later.
	hasRowID bool
}

// openTable returns nil for a database with nothing in it. It asks for each pragma in
// the schema temp, where no table of the file's can answer in its place.
func openTable(tx *sql.Tx) (*table, error) {
	t, kind, objects := &table{source: "main.receipts"}, "", 0
	var name, folded, objectKind string
	var withoutRowID bool
	err := eachRow(tx, []any{&name, &folded, &objectKind, &withoutRowID}, func() {
		if objects++; folded == "receipts" {
			kind, t.hasRowID = objectKind, objectKind == "table" && !withoutRowID
		} else {
			t.uncovered.add("the table " + format.Excerpt(name))
		}
	}, `SELECT name, lower(name), type, wr FROM temp.pragma_table_list WHERE schema = 'main'
		AND name NOT IN ('sqlite_schema', 'sqlite_sequence', 'sqlite_stat1', 'sqlite_stat4')`)
	if err != nil || objects == 0 {
		return nil, err
	}
	if err := t.readColumns(tx); err != nil || kind == "table" {
		return t, err
	}
	t.uncovered.add("the query that stands in for the table receipts") // it may show another reader other rows
	return t, t.materialise(tx)
}

// readColumns sorts the columns that SELECT * shows, generated ones too, into the defined and the rest.
func (t *table) readColumns(tx *sql.Tx) error {
	var name, folded string
	hasReceipts := false
	err := eachRow(tx, []any{&name, &folded}, func() {
		switch at := slices.IndexFunc(columns, func(c column) bool { return c.name == folded }); {
		case at >= 0:
			t.copies = append(t.copies, columns[at])
		case folded == "receipt_json":
			hasReceipts = true
		case folded != "created_at":
			t.uncovered.add("the column " + format.Excerpt(name))
			t.hasRowID = t.hasRowID && folded != "rowid"
		}
	}, `SELECT name, lower(name) FROM temp.pragma_table_xinfo('receipts', 'main') WHERE hidden != 1`)
	if err == nil && !hasReceipts {
		return errOtherDatabase
	}
	return err
}

// materialise copies the rows of a view within bounds, since its query may never end.
func (t *table) materialise(tx *sql.Tx) error {
	const spareBytes, tempPageBytes = 16 << 20, 4096
	var size int64
	if err := tx.QueryRow(`SELECT page_count * page_size FROM temp.pragma_page_count('main'), temp.pragma_page_size('main')`).Scan(&size); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	t.source = "temp.shown"
	_, err := tx.ExecContext(ctx, fmt.Sprintf(`PRAGMA temp.max_page_count = %d; CREATE TEMP TABLE shown AS SELECT * FROM main.receipts`,
		(2*size+spareBytes)/tempPageBytes))
	if err != nil {
		return fmt.Errorf("receipts is a query and no table, and its rows could not be listed: %w", err)
	}
	return nil
}

// eachRow scans each row of a query into values, and calls use.
func eachRow(tx *sql.Tx, values []any, use func(), query string) error {
	rows, err := tx.Query(query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		use()
	}
	return rows.Err()
}

// bounded is the SQL for a column's value, or for an empty BLOB in place of one too large to hold.
func bounded(name string) string {
	return fmt.Sprintf(`iif(octet_length("%s") > %d, x'', "%[1]s")`, name, format.MaxReceiptBytes)
}

// rows emits every row, or only those after a rowid.
func (t *table) rows(tx *sql.Tx, after *int64, emit func(rawReceipt)) error {
	var id int64
	var text sql.NullString
	copied := make([]any, len(t.copies))
	selected, into := []string{bounded("receipt_json")}, []any{&text}
	for i, c := range t.copies {
		selected, into = append(selected, bounded(c.name)), append(into, &copied[i])
	}
	if t.hasRowID {
		selected, into = append(selected, "rowid"), append(into, &id)
	}
	query := "SELECT " + strings.Join(selected, ", ") + " FROM " + t.source + " NOT INDEXED"
	if after != nil {
		query += fmt.Sprint(" WHERE rowid > ", *after)
	}
	return eachRow(tx, into, func() {
		if !t.hasRowID {
			id++
		}
		emit(rawReceipt{text: text.String, in: &t.container, row: &row{id: id, columns: t.copies, values: slices.Clone(copied)}})
	}, query)
}

// checkIndexes finds an index that would give another query other rows than the table's.
func checkIndexes(tx *sql.Tx) error {
	var verdict string
	if err := tx.QueryRow(`PRAGMA main.integrity_check(1)`).Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return errors.New(format.Excerpt(verdict))
}
