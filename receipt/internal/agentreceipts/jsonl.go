package agentreceipts

import (
	"bufio"
	"bytes"
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// WriteJSONL writes each receipt of a database or a JSON file on a line of its own.
// If a writer starts meanwhile, some may be written twice.
func WriteJSONL(w io.Writer, path string) error {
	out := bufio.NewWriter(w)
	var line bytes.Buffer
	var first error
	empty := errEmpty
	err := eachReceipt(path, func(raw rawReceipt) {
		line.Reset()
		if err := json.Compact(&line, []byte(raw.text)); err != nil {
			first = cmp.Or(first, raw.damaged(err))
			return
		}
		empty = nil
		line.WriteByte('\n')
		_, _ = out.Write(line.Bytes()) // Flush reports it
	})
	if err = cmp.Or(first, err, empty); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return cmp.Or(out.Flush(), err)
}

func eachReceipt(path string, emit func(rawReceipt)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	source := format.NewSource(path, file)
	switch kind, err := recognise(source); kind {
	case database:
		return withDatabase(path, func(d databaseFiles) error {
			return d.view(func(tx *sql.Tx) error { return new(progress).readRows(tx, false, emit) })
		})
	case jsonText:
		return (&scanner{from: source.Stream(), emit: emit}).run()
	default:
		return cmp.Or(err, errors.New("this file holds no Agent Receipts"))
	}
}
