package agentreceipts

import (
	"cmp"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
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
			r.findForm(func(_ form, hash checkpoint.Hash) bool {
				want = format.DigestText(hash)
				return strings.HasPrefix(rest, want)
			})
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
			err = d.view(func(tx *sql.Tx) error { return next.readRows(tx, !same && !d.locked, emit) })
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

// readRows emits the rows after the last one read, or all if that one has changed.
func (p *progress) readRows(tx *sql.Tx, mustGrow bool, emit func(rawReceipt)) error {
	copies, present, err := selectCopies(tx)
	if err != nil {
		return err
	}
	if p.receipts > 0 {
		var text []byte
		var last int64
		err := tx.QueryRow(`SELECT receipt_json, (SELECT max(rowid) FROM receipts) FROM receipts WHERE rowid = ?`, p.row).Scan(&text, &last)
		if err != nil || sha256.Sum256(text) != p.lastRead || mustGrow && last == p.row {
			p.receipts, p.damage = 0, nil
		}
	}
	if p.receipts == 0 {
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
		emit(rawReceipt{text: text.String, row: w})
	}
	if p.row != before {
		p.lastRead = sha256.Sum256([]byte(text.String))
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

const (
	sqliteMagic  = "SQLite format 3\x00"
	sqliteDriver = "sqlite"
)

var errNoDriver = errors.New(`this is a SQLite database, and the program has no driver for it: import _ "modernc.org/sqlite"`)

// databaseFiles is a database's files at one moment.
type databaseFiles struct {
	path  string // absolute, and no link, since SQLite looks beside the real file
	state fileState
	// locked says that SQLite's own locks can guard a read without making a file.
	locked bool
	// busy says that writers have disturbed every try so far. The database is then
	// opened normally, although that may leave files beside it.
	busy bool
}

func findDatabase(path string) (d databaseFiles, err error) {
	if d.path, err = filepath.EvalSymlinks(path); err != nil {
		return d, err
	}
	if d.path, err = filepath.Abs(d.path); err != nil {
		return d, err
	}
	info, err := os.Stat(d.path)
	if err != nil {
		return d, err
	}
	wal := d.companion("-wal")
	d.state = newFileState(info, wal)
	d.locked = wal != nil && d.companion("-shm") != nil || wal == nil && d.companion("-journal") != nil
	return d, nil
}

func (d databaseFiles) companion(suffix string) fs.FileInfo {
	info, _ := os.Stat(d.path + suffix) // nil if there is none
	return info
}

// errChanged reports a writer that started during a read which held no lock.
var errChanged = errors.New("the database changed while it was read")

// withDatabase calls read again while it gives errChanged, which the last try cannot.
func withDatabase(path string, read func(databaseFiles) error) error {
	if !slices.Contains(sql.Drivers(), sqliteDriver) {
		return errNoDriver
	}
	const carefulTries = 3
	for try := 0; ; try++ {
		d, err := findDatabase(path)
		if err != nil {
			return err
		}
		d.busy = try == carefulTries
		if err := read(d); !errors.Is(err, errChanged) {
			return err
		}
	}
}

// view runs read in one transaction. Opened plainly, even read-only, SQLite would
// make -wal and -shm files beside a database, and fail where it may not.
func (d databaseFiles) view(read func(*sql.Tx) error) error {
	var err error
	switch {
	case d.busy:
		return transact(d.path, "", read)
	case d.locked:
		if err = transact(d.path, "&readonly_shm=1", read); err == nil || errors.Is(err, errOtherDatabase) {
			return err
		}
		return errChanged // it fails for a moment when a writer starts or stops
	case d.state.wal == nil:
		err = transact(d.path, "&immutable=1", read)
	default:
		err = d.viewCopy(read)
	}
	if after, _ := findDatabase(d.path); !after.state.equal(d.state) || after.locked != d.locked {
		return errChanged
	}
	return err
}

// viewCopy reads a database whose -wal file has no -shm, as after a copy.
func (d databaseFiles) viewCopy(read func(*sql.Tx) error) error {
	main, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer main.Close()
	wal, err := os.Open(d.path + "-wal")
	if err != nil {
		return err
	}
	defer wal.Close()
	return withCopy(main, wal, func(path string) error { return transact(path, "", read) })
}

// withCopy gives use a private copy of a database. wal may be nil.
func withCopy(main, wal io.Reader, use func(path string) error) error {
	dir, err := os.MkdirTemp("", "receiptlog-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "receipts.db")
	if err = save(path, main); err == nil && wal != nil {
		err = save(path+"-wal", wal)
	}
	if err != nil {
		return err
	}
	return use(path)
}

func save(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Close())
}

func transact(path, options string, read func(*sql.Tx) error) error {
	address := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "mode=ro&_pragma=busy_timeout(10000)" + options,
	}
	db, err := sql.Open(sqliteDriver, address.String())
	if err != nil {
		return err
	}
	defer db.Close()
	tx, err := db.Begin()
	if err == nil {
		err = read(tx)
		_ = tx.Rollback() // nothing was written
	}
	if err != nil && !errors.Is(err, errOtherDatabase) {
		return fmt.Errorf("this SQLite database cannot be read (%w): check that it is whole, and that you may read its -wal and -shm files", err)
	}
	return err
}
