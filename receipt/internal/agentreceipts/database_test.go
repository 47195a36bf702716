package agentreceipts_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/receipt"
)

func contents(dir string) map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	for _, entry := range must(os.ReadDir(dir)) {
		sums[entry.Name()] = sha256.Sum256(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return sums
}

func TestDatabaseIsReadAndLeftAlone(t *testing.T) {
	const name = "a b#c%41&é'.db"
	options, list := trusting(first), demo(5).Receipts
	live := chaintest.OpenDatabase(t, filepath.Join(t.TempDir(), name))
	live.Append(t, list...)
	copied := func(suffixes ...string) string {
		dir := t.TempDir()
		for _, suffix := range suffixes {
			chaintest.Write(t, dir, name+suffix, must(os.ReadFile(live.Path+suffix)))
		}
		return filepath.Join(dir, name)
	}
	for state, path := range map[string]string{
		"closed": chaintest.WriteDatabase(t, t.TempDir(), name, list...),
		"killed": copied("", "-wal", "-shm"),
		"copied": copied("", "-wal"),
	} {
		t.Run(state, func(t *testing.T) {
			dir := filepath.Dir(path)
			before := contents(dir)
			link := filepath.Join(t.TempDir(), "link?mode=rwc")
			if err := errors.Join(os.Symlink(path, link), os.Chmod(dir, 0o555)); err != nil {
				t.Fatal(err)
			}
			defer func() { must(0, os.Chmod(dir, 0o755)) }()
			for _, path := range []string{path, link} {
				chains := readPath(t, receipt.NewReader(options), path)
				if wantWhole(t, options, chains, list); strings.Contains(remarks(options, chains[0]), "column") {
					t.Error(remarks(options, chains[0]))
				}
			}
			var lines bytes.Buffer
			if err := receipt.WriteJSONL(&lines, path); err != nil || !bytes.Equal(lines.Bytes(), chaintest.JSONL(list...)) {
				t.Errorf("WriteJSONL gave %d bytes and %v", lines.Len(), err)
			}
			if !maps.Equal(before, contents(dir)) {
				t.Error("the directory has changed")
			}
		})
	}
}

func TestDatabaseAsAStream(t *testing.T) {
	list := demo(3).Receipts
	file := must(os.ReadFile(chaintest.WriteDatabase(t, t.TempDir(), "r.db", list...)))
	wantWhole(t, trusting(first), readTexts(t, trusting(first), file), list)
}

func TestFollowingADatabase(t *testing.T) {
	options, c, path := trusting(first), demo(8), filepath.Join(t.TempDir(), "r.db")
	reader, db := receipt.NewReader(options), chaintest.OpenDatabase(t, path)
	if _, err := reader.Read(path); !errors.Is(err, receipt.ErrEmpty) {
		t.Fatal(err)
	}
	for i, r := range c.Receipts {
		switch db.Append(t, r); i {
		case 2: // an old row is not read again
			must(db.SQL.Exec(`UPDATE receipts SET receipt_json = 'damaged' WHERE sequence = 1`))
		case 3:
			must(db.SQL.Exec(`UPDATE receipts SET receipt_json = ? WHERE sequence = 1`, string(c.Receipts[0])))
			must(db.SQL.Exec(`PRAGMA wal_checkpoint(TRUNCATE)`))
		case 5:
			db.Close(t)
		}
		wantWhole(t, options, readPath(t, reader, path), c.Receipts[:i+1])
		if len(readPath(t, reader, path)) > 0 {
			t.Fatal("a chain that gained nothing was returned")
		}
		if i == 5 {
			db = chaintest.OpenDatabase(t, path)
		}
	}
	must(db.SQL.Exec(`DELETE FROM receipts WHERE sequence > 6`))
	db.Append(t, c.Fork(6).Add(3).Receipts[6:]...)
	if got := outcome(options, readPath(t, reader, path)); !strings.HasPrefix(got, "fail 6/11 [one receipt at each sequence: sequences 7 to 8:") {
		t.Errorf("after a rewrite: %s", got)
	}
	db.Close(t)
	other := chaintest.New("other", first).Add(12).Receipts
	must(0, os.Rename(chaintest.WriteDatabase(t, filepath.Dir(path), "new.db", other...), path))
	wantWhole(t, options, readPath(t, reader, path), other)
}

func TestReadingWhileTheWriterRuns(t *testing.T) {
	options, list, path := trusting(first), demo(150).Receipts, filepath.Join(t.TempDir(), "r.db")
	db, reader := chaintest.OpenDatabase(t, path), receipt.NewReader(options)
	db.Append(t, list[0])
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, r := range list[1:] {
			db.Append(t, r)
		}
	}()
	held := 0
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		if chains := readPath(t, reader, path); len(chains) > 0 {
			if held = len(chains[0].Leaves); chains[0].Check(options).ValidLeaves != held {
				t.Error(outcome(options, chains))
			}
		}
	}
	if held != len(list) {
		t.Errorf("got %d receipts", held)
	}
}

func tampered(t *testing.T, statement string) string {
	db := chaintest.OpenDatabase(t, filepath.Join(t.TempDir(), "r.db"))
	db.Append(t, demo(4).Receipts...)
	must(db.SQL.Exec(statement))
	db.Close(t)
	return db.Path
}

func TestColumnsOnlyWarn(t *testing.T) {
	for statement, want := range map[string]string{
		`UPDATE receipts SET status = 'failure', sequence = 9, receipt_hash = NULL WHERE sequence = 2`: "sequence 2: the database's unsigned columns (receipt_hash, sequence, status) disagree",
		`UPDATE receipts SET chain_id = 'other' WHERE sequence > 2`:                                    "sequences 3 to 4: the database's unsigned columns (chain_id) disagree",
		`ALTER TABLE receipts DROP COLUMN tool_name`:                                                   "",
		`UPDATE receipts SET tool_name = '', receipt_json = CAST(receipt_json AS BLOB)`:                "",
	} {
		options := trusting(first)
		chains := readPath(t, receipt.NewReader(options), tampered(t, statement))
		if got := remarks(options, chains[0]); outcome(options, chains) != "pass 4/4" || !strings.Contains(got, want) || strings.Contains(got, "columns") != (want != "") {
			t.Errorf("%s: %s\n%s", statement, outcome(options, chains), got)
		}
	}
}

func TestDamagedDatabase(t *testing.T) {
	for _, value := range []string{`NULL`, `substr(receipt_json, 1, 99)`, `'[]'`} {
		reader, path := receipt.NewReader(trusting(first)), tampered(t, `UPDATE receipts SET receipt_json = `+value+` WHERE sequence = 3`)
		for range 2 {
			_, err := reader.Read(path)
			if wantError(t, err, path, "row 3"); errors.Is(err, receipt.ErrIncomplete) {
				t.Error("a damaged row is called incomplete")
			}
		}
		if got := outcome(trusting(first), reader.Chains()); !strings.HasPrefix(got, "fail 2/3") {
			t.Error(got)
		}
	}
	path := tampered(t, `SELECT 1`)
	must(0, os.Truncate(path, 5000))
	_, err := receipt.Read(path)
	wantError(t, err, path, "cannot be read")
}

func TestOtherDatabasesArePlain(t *testing.T) {
	for _, statement := range []string{`ALTER TABLE receipts RENAME TO audit`, `ALTER TABLE receipts DROP COLUMN receipt_json`} {
		path := tampered(t, statement)
		file := must(os.ReadFile(path))
		_, streamed, err := readOnce(file)
		for _, items := range [][]receipt.Item{must(receipt.Read(path)), must(streamed, err)} {
			if items[0].ID != fmt.Sprintf("sha256:%x", sha256.Sum256(file)) {
				t.Errorf("got %+v", items[0])
			}
		}
		wantError(t, receipt.WriteJSONL(io.Discard, path), "no table")
	}
}

func TestSkipFile(t *testing.T) {
	dir := t.TempDir()
	db, text := chaintest.WriteDatabase(t, dir, "r.db"), chaintest.Write(t, dir, "travel", []byte("notes"))
	for path, want := range map[string]bool{db: false, db + "-wal": true, db + "-shm": true, db + "-journal": true, text + "-journal": false, filepath.Join(dir, "lost-wal"): false} {
		if _, got := receipt.SkipFile(path); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
