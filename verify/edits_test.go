package verify

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
)

// unsigned matches the members that a format defines, and leaves unsigned.
var unsigned = regexp.MustCompile(`/proof/(created|verificationMethod|proofPurpose)=|^/exportedAt=|^/created_at=`)

// For any one edit of a verified set: it no longer verifies, or it reads the same, or only an unsigned member changed.
func TestNoEditThatAReaderSeesIsVerified(t *testing.T) {
	const examples, editsOfEach = "../examples/", 300
	c := newChainStage(t, newStage(t, 0))
	c.config.Receipts.IssuerKeys = []checkpoint.PublicKey{
		must(disk.ReadPublicKey(examples + "agent-receipts/signing.key.pub")), must(disk.ReadPublicKey(examples + "issuer.pub")),
	}
	var chain []chaintest.Receipt
	for line := range bytes.Lines(must(os.ReadFile(examples + "agent-receipts/receipts.jsonl"))) {
		chain = append(chain, bytes.TrimSpace(line))
	}
	c.submit(true, chain...)
	c.logEveryLeaf(examples + "receipt.json")
	chainID := expect(t, c.config, c.file(chain...), Verified).ID

	for name, original := range map[string][]byte{
		"lines.jsonl": chaintest.JSONL(chain...), "list.json": chaintest.List(chain...), "export.json": chaintest.Export(chainID, chain...),
		"bundle.json": must(os.ReadFile(examples + "receipt.json")),
		"receipts.db": must(os.ReadFile(chaintest.WriteDatabase(t, t.TempDir(), "receipts.db", chain...))),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			verifies := func(content []byte) (path string, ok bool) {
				path = write(t, t.TempDir(), name, content)
				_, summary, _ := reports(t, c.config, path) // an error is no verdict
				return path, summary.Verdict().OK()
			}
			path, ok := verifies(original)
			if !ok {
				t.Fatal("the original does not verify")
			}
			signed, random, refused := must(shownBy(path)), rand.New(rand.NewPCG(1, uint64(len(name)))), 0
			for range editsOfEach {
				edited, edit := editOnce(random, original, filepath.Ext(name) == ".db")
				if path, ok = verifies(edited); !ok {
					refused++
				} else if shown, err := shownBy(path); err != nil || !slices.Equal(shown, signed) {
					t.Errorf("it verifies after %s (%v), and now shows %.300q", edit, err,
						slices.DeleteFunc(shown, func(line string) bool { return slices.Contains(signed, line) }))
				}
			}
			if refused < editsOfEach/4 {
				t.Errorf("only %d edits changed what is signed", refused)
			}
		})
	}
}

var member = regexp.MustCompile(`"[^"]+": ?("[^"]*"|[0-9]+),`)

// editOnce changes a byte or a member. A database keeps its size, and is edited where it is not empty.
func editOnce(random *rand.Rand, text []byte, inPlace bool) (edited []byte, description string) {
	const bytesOfJSON = "0123456789abcdefABCDEF-+.eE=/_\"\\{}[],: \n\x00\xff"
	from, kind := random.IntN(len(text)), random.IntN(8)
	for inPlace && text[from] == 0 {
		from = random.IntN(len(text))
	}
	to, with := from+1, string(bytesOfJSON[random.IntN(len(bytesOfJSON))])
	if inPlace {
		kind = 0
	} else if members := member.FindAllIndex(text, -1); kind > 2 {
		chosen := members[random.IntN(len(members))]
		from, to = chosen[0], chosen[1]
	}
	switch old := string(text[from:to]); kind {
	case 1, 3:
		with = ""
	case 2:
		with += old
	case 4:
		with = `"approved_by":"the board",` + old
	case 5:
		with = strings.ToUpper(old[:2]) + old[2:] + old
	case 6:
		name, _, _ := strings.Cut(old, `":`)
		with = name + `":"other",` + old
	case 7:
		with = old[:len(old)-1] + "." + strings.Repeat("0", 20) + "1,"
	}
	return slices.Concat(text[:from], []byte(with), text[to:]), fmt.Sprintf("%.80q at byte %d became %.80q", text[from:to], from, with)
}

// shownBy lists each value that jq or sqlite3 would show, with its path. It shares no code with the readers.
func shownBy(path string) (shown []string, err error) {
	if filepath.Ext(path) == ".db" {
		shown, err = shownByRows(path)
	} else {
		shown, err = appendValues(nil, "", must(os.ReadFile(path)))
	}
	return slices.DeleteFunc(shown, unsigned.MatchString), err
}

func shownByRows(path string) (shown []string, err error) {
	db := must(sql.Open("sqlite", path))
	defer db.Close()
	rows, err := db.Query("SELECT * FROM receipts") //nolint:noctx // a small local file
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns := must(rows.Columns())
	for err == nil && rows.Next() {
		values, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		err = rows.Scan(into...)
		for i := 0; err == nil && i < len(columns); i++ {
			if column := strings.ToLower(columns[i]); column == "receipt_json" { // SQL ignores the case of names
				shown, err = appendValues(shown, "", []byte(values[i].String))
			} else {
				shown = append(shown, fmt.Sprintf("/%s=%v", column, values[i]))
			}
		}
	}
	return shown, errors.Join(err, rows.Err())
}

func appendValues(shown []string, path string, text []byte) ([]string, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var walk func(path string) error
	walk = func(path string) error {
		token, err := decoder.Token()
		if number, ok := token.(json.Number); ok {
			token, _ = new(big.Rat).SetString(number.String())
		}
		opening, nests := token.(json.Delim)
		if !nests {
			if err == nil {
				shown = append(shown, fmt.Sprintf("%s=%T %[2]v", path, token))
			}
			return err
		}
		for err == nil && decoder.More() {
			var name json.Token = "[]"
			if opening == '{' {
				name, err = decoder.Token()
			}
			err = errors.Join(err, walk(fmt.Sprint(path, "/", name)))
		}
		_, closing := decoder.Token()
		return errors.Join(err, closing)
	}
	for decoder.More() {
		if err := walk(path); err != nil {
			return shown, err
		}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return shown, fmt.Errorf("more follows the JSON: %w", err)
	}
	return shown, nil
}
