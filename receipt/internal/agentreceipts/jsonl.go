package agentreceipts

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// WriteJSONL writes each receipt of a database or a JSON file on a line of its own. If
// the lines would hide something that counts against the file, it gives an error.
// If a writer starts meanwhile, some may be written twice. chosen, unless it is nil, picks them by their leaves.
func WriteJSONL(w io.Writer, path string, chosen func(leaf checkpoint.Hash) bool) (written int, err error) {
	l := lineWriter{out: bufio.NewWriter(w), chosen: chosen}
	err = l.read.finish(&l.reading, eachReceipt(path, l.add))
	for at := range l.reading.placed {
		l.lost.merge(at.in.about(at.chainID))
	}
	if err == nil && !l.lost.isEmpty() {
		err = fmt.Errorf("a copy of its receipts alone would hide unsigned content that keeps it from verifying (%v): "+
			"remove that, or get a fresh copy from their issuer", &l.lost)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return l.written, cmp.Or(l.close(), err)
}

type lineWriter struct {
	out     *bufio.Writer
	chosen  func(checkpoint.Hash) bool
	written int
	reading reading
	read    progress
	// lost is what the lines leave out.
	lost unsigned
	// line is the newest, which is held back until it is known not to be the only one.
	line    bytes.Buffer
	scratch []byte
}

func (l *lineWriter) add(raw rawReceipt) {
	l.read.count(raw)
	p, ok := l.reading.parse(raw, &l.scratch)
	if !ok || !l.wants(p.record) {
		return
	}
	l.written++
	l.lost.contradicting.add(p.unsignedContent().contradicting...)
	l.writeLine("%s\n")
	_ = json.Compact(&l.line, []byte(raw.text)) // it has been parsed
}

// wants tries each of a receipt's forms, since no key is here to say which was signed.
func (l *lineWriter) wants(r *record) bool {
	_, found := r.findForm(func(_ form, hash checkpoint.Hash) bool {
		return l.chosen == nil || l.chosen(format.DigestLeaf(hash).Hash)
	})
	return found
}

func (l *lineWriter) writeLine(layout string) {
	if l.line.Len() > 0 {
		fmt.Fprintf(l.out, layout, l.line.Bytes()) // Flush reports an error
		l.line.Reset()
	}
}

func (l *lineWriter) close() error {
	if l.written == 1 && !l.read.isLone() { // or a table cut to one row would pass for a lone receipt
		l.writeLine("[%s]\n")
	}
	l.writeLine("%s\n")
	return l.out.Flush()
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
		return withDatabase(path, func(d databaseFiles) error { return new(progress).readTable(d, false, emit) })
	case jsonText:
		return (&scanner{from: source.Stream()}).run(emit)
	default:
		return cmp.Or(err, errors.New("this file holds no Agent Receipts"))
	}
}
