package agentreceipts

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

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

var errTwoJournals = errors.New("it has a -journal file as well as a -wal file, so SQLite may show other rows than can be checked here. " +
	"Either they were put there, or they are left from another copy: take a fresh one")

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
	if journal := d.companion("-journal"); wal != nil && journal != nil && journal.Size() > 0 {
		return d, errTwoJournals
	}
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
