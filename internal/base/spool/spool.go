// Package spool holds long, repetitive text until it can be written. It compresses
// the text in memory, so it needs no temporary directory and leaves nothing behind.
package spool

import (
	"bytes"
	"compress/flate"
	"io"
	"strings"
)

// Text is written first and then read once. The zero value is empty.
type Text struct {
	// writer cannot fail, since it writes to packed.
	writer *flate.Writer
	packed bytes.Buffer
}

// Add appends text.
func (t *Text) Add(text string) {
	if t.writer == nil {
		t.writer, _ = flate.NewWriter(&t.packed, flate.BestSpeed) // the level is valid
	}
	_, _ = io.WriteString(t.writer, text)
}

// Reader returns all that was added. Nothing may be added after that.
func (t *Text) Reader() io.Reader {
	if t.writer == nil {
		return strings.NewReader("")
	}
	_ = t.writer.Close()
	return flate.NewReader(&t.packed)
}
