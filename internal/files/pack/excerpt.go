package pack

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/lookups"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

const (
	spansName   = "spans"
	lookupsName = "lookups.jsonl"
	// A span's record is its level, its width, its index in 8 bytes, and its hashes.
	spanHeaderBytes = 10
	// MaxExcerptBytes bounds the spans and the lookups together, since a reader holds them in memory.
	MaxExcerptBytes = 256 << 20
	maxAnswers      = 64
)

var (
	// ErrNotInExcerpt reports a question that a small pack was not made to answer.
	ErrNotInExcerpt = fmt.Errorf("this pack has only the part of the log's tree that its maker's receipts, keys and question needed, "+
		"and cannot answer this one: ask for a pack that is made with the same flags, or %w", remedy.RepackWhole)
	// ErrExcerptFull reports an excerpt that has outgrown its [Excerpt.Room].
	ErrExcerptFull = errors.New("the lookups and proofs take too much room")
)

// Excerpt is what a small pack has in place of the tree.
type Excerpt struct {
	// Lookups has the signed answers to each question.
	Lookups [][]checkpoint.Envelope
	spans   map[tlog.Tile][]byte

	// While a pack is made, what it lacks is asked of Servers and Source, for as long as there is Room, in bytes.
	Servers *lookups.Servers
	Source  tiles.Spans
	Room    int
}

// Clone returns an excerpt that can grow apart from e.
func (e *Excerpt) Clone() *Excerpt {
	clone := *e
	clone.Lookups, clone.spans = slices.Clip(e.Lookups), maps.Clone(e.spans)
	return &clone
}

// Add adds the answers to one question.
func (e *Excerpt) Add(answers []checkpoint.Envelope) error {
	answers = answers[:min(len(answers), maxAnswers)]
	line, err := json.Marshal(answers)
	if e.Lookups, e.Room = append(e.Lookups, answers), e.Room-len(line)-1; e.Room < 0 {
		return ErrExcerptFull
	}
	return err
}

// Spans is a [tiles.Spans].
func (e *Excerpt) Spans(ctx context.Context, spans []tlog.Tile) ([][]byte, error) {
	if lacked := slices.DeleteFunc(slices.Clone(spans), func(span tlog.Tile) bool { return e.spans[span] != nil }); len(lacked) > 0 {
		if e.Source == nil {
			return nil, ErrNotInExcerpt
		}
		fetched, err := e.Source(ctx, lacked)
		if err != nil {
			return nil, err
		}
		for i, span := range lacked {
			e.addSpan(span, fetched[i])
		}
		if e.Room < 0 {
			return nil, ErrExcerptFull
		}
	}
	hashes := make([][]byte, len(spans))
	for i, span := range spans {
		hashes[i] = e.spans[span]
	}
	return hashes, nil
}

func (e *Excerpt) addSpan(span tlog.Tile, hashes []byte) {
	if e.spans == nil {
		e.spans = map[tlog.Tile][]byte{}
	}
	e.spans[span], e.Room = hashes, e.Room-spanHeaderBytes-len(hashes)
}

// take reads one of a small pack's two entries.
func (e *Excerpt) take(entry *zip.File) error {
	if entry.UncompressedSize64 > uint64(max(e.Room, 0)) {
		return fmt.Errorf("its spans and lookups take more than %d MiB", MaxExcerptBytes>>20)
	}
	file, err := entry.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if entry.Name == spansName {
		return e.parseSpans(content)
	}
	return e.parseLookups(content)
}

func (e *Excerpt) parseSpans(records []byte) error {
	for len(records) > 0 {
		if len(records) < spanHeaderBytes {
			return errors.New("it ends within a span")
		}
		span := tlog.Tile{H: wire.SpanHeight, L: int(records[0]), W: int(records[1]), N: int64(binary.BigEndian.Uint64(records[2:]))}
		end := spanHeaderBytes + span.W*tlog.HashSize
		if span.W == 0 || span.W > 1<<wire.SpanHeight || end > len(records) || e.spans[span] != nil {
			return errors.New("a span is cut short, repeated or of an impossible width")
		}
		e.addSpan(span, records[spanHeaderBytes:end:end])
		records = records[end:]
	}
	return nil
}

func (e *Excerpt) parseLookups(lines []byte) error {
	e.Room -= len(lines)
	for line := range bytes.Lines(lines) {
		var answers []checkpoint.Envelope
		// Counted first, since each object takes more memory than its text.
		if bytes.Count(line, []byte("{")) > maxAnswers*(1+maxHeadSignatures) || len(e.Lookups) == maxHeads {
			return fmt.Errorf("it has more than %d questions, or more than %d answers to one", maxHeads, maxAnswers)
		}
		if err := json.Unmarshal(line, &answers); err != nil || len(answers) == 0 || len(answers) > maxAnswers {
			return fmt.Errorf("line %d is no list of 1 to %d signed lookups", len(e.Lookups)+1, maxAnswers)
		}
		e.Lookups = append(e.Lookups, answers)
	}
	return nil
}

func (w *Writer) writeExcerpt(e *Excerpt) error {
	entry, err := w.create(spansName, zip.Store)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(entry)
	for _, span := range slices.SortedFunc(maps.Keys(e.spans), func(a, b tlog.Tile) int { return cmp.Or(a.L-b.L, cmp.Compare(a.N, b.N), a.W-b.W) }) {
		_, _ = out.Write(binary.BigEndian.AppendUint64([]byte{byte(span.L), byte(span.W)}, uint64(span.N))) // Flush reports it
		_, _ = out.Write(e.spans[span])
	}
	if err := out.Flush(); err != nil {
		return err
	}
	entry, err = w.create(lookupsName, zip.Deflate)
	for i := 0; err == nil && i < len(e.Lookups); i++ {
		err = json.NewEncoder(entry).Encode(e.Lookups[i])
	}
	return err
}
