package chaintest

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite" // the driver
)

// JSONL returns the receipts, one on each line.
func JSONL(receipts ...Receipt) []byte {
	var text []byte
	for _, r := range receipts {
		text = append(append(text, r...), '\n')
	}
	return text
}

// List returns the receipts as an indented array, in the order given.
func List(receipts ...Receipt) []byte {
	var text bytes.Buffer
	elements := bytes.ReplaceAll(bytes.TrimSpace(JSONL(receipts...)), []byte("\n"), []byte(","))
	must(json.Indent(&text, fmt.Appendf(nil, "[%s]\n", elements), "", "  "))
	return text.Bytes()
}

// Export returns the receipts as mcp-proxy exports a chain.
func Export(chainID string, receipts ...Receipt) []byte {
	return fmt.Appendf(nil, `{"chainId": %s, "count": %d, "exportedAt": "2026-01-02T03:04:05Z", "receipts": %s}`+"\n",
		encode(chainID, false), len(receipts), List(receipts...))
}

// Write saves a file, and returns its path.
func Write(t testing.TB, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, content, 0o644))
	return path
}

// Write saves the public key, and returns the file's path.
func (k *Key) Write(t testing.TB, dir, name string) string {
	t.Helper()
	return Write(t, dir, name, k.Public().PEM())
}

// WriteRotated saves the public key where a rotation leaves it, beside the newer keyFile.
func (k *Key) WriteRotated(t testing.TB, keyFile string) string {
	t.Helper()
	fingerprint := k.Fingerprint()
	return k.Write(t, filepath.Dir(keyFile), filepath.Base(keyFile)+".rotated-"+fingerprint[len(fingerprint)-16:])
}

// Database is a live writer of a receipts.db in WAL mode.
type Database struct {
	Path string
	// SQL is for tampering with the table.
	SQL *sql.DB
}

// OpenDatabase opens or creates a database, until Close or the end of the test.
func OpenDatabase(t testing.TB, path string) *Database {
	t.Helper()
	absolute, err := filepath.Abs(path)
	check(t, err)
	address := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"),
		RawQuery: "_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)",
	}
	db, err := sql.Open("sqlite", address.String())
	check(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec(`CREATE TABLE IF NOT EXISTS receipts (
		id TEXT PRIMARY KEY, chain_id TEXT, sequence INTEGER, action_type TEXT, tool_name TEXT, risk_level TEXT,
		status TEXT, timestamp TEXT, issuer_id TEXT, principal_id TEXT, receipt_json TEXT, receipt_hash TEXT,
		previous_receipt_hash TEXT, created_at TEXT DEFAULT CURRENT_TIMESTAMP);
		CREATE UNIQUE INDEX IF NOT EXISTS by_place ON receipts (chain_id, sequence)`)
	check(t, err)
	return &Database{Path: path, SQL: db}
}

// Append inserts receipts in one transaction.
func (d *Database) Append(t testing.TB, receipts ...Receipt) {
	t.Helper()
	tx, err := d.SQL.Begin()
	check(t, err)
	insert, err := tx.Prepare(`INSERT INTO receipts (receipt_json, receipt_hash, id, issuer_id, chain_id, sequence,
		previous_receipt_hash, action_type, tool_name, risk_level, timestamp, status, principal_id)
		SELECT ?1, ?2, ?1->>'id', ?1->>'$.issuer.id', s->>'$.chain.chain_id', s->>'$.chain.sequence',
		s->>'$.chain.previous_receipt_hash', s->>'$.action.type', s->>'$.action.tool_name', s->>'$.action.risk_level',
		s->>'$.action.timestamp', s->>'$.outcome.status', s->>'$.principal.id' FROM (SELECT ?1->'credentialSubject' AS s)`)
	check(t, err)
	defer insert.Close()
	for _, r := range receipts {
		_, err := insert.Exec(string(r), r.Hash())
		check(t, err)
	}
	check(t, tx.Commit())
}

// Close stops the writer cleanly, which folds the -wal file into the database.
func (d *Database) Close(t testing.TB) {
	t.Helper()
	check(t, d.SQL.Close())
}

// WriteDatabase saves receipts as a database with no writer, and returns its path.
func WriteDatabase(t testing.TB, dir, name string, receipts ...Receipt) string {
	t.Helper()
	d := OpenDatabase(t, filepath.Join(dir, name))
	d.Append(t, receipts...)
	d.Close(t)
	return d.Path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
