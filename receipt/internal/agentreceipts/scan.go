package agentreceipts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
)

// rawReceipt is the text of one receipt, not yet parsed, and where it was found.
type rawReceipt struct {
	text string
	at   jsjson.Offset
	in   *container // nil if it stands by itself
	row  *row       // nil outside a database
	// err is set, in place of text, for a part of the file that holds no whole receipt.
	err error
}

// textPosition is a place in a text.
type textPosition struct {
	offset    int64
	lines     int
	lineStart int64
}

// scanner cuts a stream of receipts, lists of them and exports into single receipts. It
// only counts brackets. That leaves the parsing to other cores, and lets it go on past
// a receipt that is damaged inside, where a JSON tokeniser would stop.
type scanner struct {
	from io.Reader
	emit func(rawReceipt)

	unread []byte
	err    error        // why there is no more to read
	here   textPosition // of unread
	// resumeAt is the end of the last whole value at the top level.
	resumeAt textPosition
}

func (s *scanner) run(emit func(rawReceipt)) error {
	s.emit = emit
	for s.resumeAt = s.here; ; s.resumeAt = s.here {
		c, ok := s.peek()
		if !ok {
			return s.readError()
		}
		var err error
		start := s.offset()
		if c == '[' {
			_, err = s.list(anyList)
		} else {
			err = s.receiptOrExport()
		}
		if err == nil {
			continue
		}
		if !errors.As(err, new(damageError)) || s.readError() != nil {
			return err
		}
		if emit(rawReceipt{at: start, err: err}); !s.skipToNextValue() {
			return s.readError()
		}
	}
}

// anyList stands for every plain list, since none says anything of its own.
var anyList = &container{}

func (s *scanner) readError() error {
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// fill reads more, keeping what is unread. It never holds more than a receipt may
// be, so the limit does not depend on how much one read gives.
func (s *scanner) fill() bool {
	const readBytes = 16 << 10
	if len(s.unread) == format.MaxReceiptBytes {
		s.err = damaged(fmt.Errorf("line %d: a receipt starts here and does not end within the %d MiB allowed", s.here.lines+1, format.MaxReceiptBytes>>20))
	}
	for s.err == nil {
		if len(s.unread) == cap(s.unread) {
			s.unread = slices.Grow(s.unread, max(len(s.unread), readBytes))
		}
		var n int
		n, s.err = s.from.Read(s.unread[len(s.unread):min(cap(s.unread), format.MaxReceiptBytes)])
		if s.unread = s.unread[:len(s.unread)+n]; n > 0 {
			return true
		}
	}
	return false
}

func (s *scanner) skip(n int) {
	if last := bytes.LastIndexByte(s.unread[:n], '\n'); last >= 0 {
		s.here.lines += bytes.Count(s.unread[:n], []byte{'\n'})
		s.here.lineStart = s.here.offset + int64(last) + 1
	}
	s.here.offset += int64(n)
	s.unread = s.unread[n:]
}

func (s *scanner) offset() jsjson.Offset {
	return jsjson.Offset{Lines: s.here.lines, Columns: int(s.here.offset - s.here.lineStart)}
}

func (s *scanner) take(n int) rawReceipt {
	raw := rawReceipt{text: string(s.unread[:n]), at: s.offset()}
	s.skip(n)
	return raw
}

// peek returns the next byte that is neither white space nor a byte order mark,
// which joining files leaves between values.
func (s *scanner) peek() (c byte, ok bool) {
	const bom = "\ufeff"
	for len(s.unread) > 0 || s.fill() {
		switch c = s.unread[0]; {
		case strings.IndexByte(sniff.Space, c) >= 0:
			s.skip(len(s.unread) - len(bytes.TrimLeft(s.unread, sniff.Space)))
		case c == bom[0] && len(s.unread) < len(bom) && s.fill():
		case bytes.HasPrefix(s.unread, []byte(bom)):
			s.skip(len(bom))
		default:
			return c, true
		}
	}
	return 0, false
}

func (s *scanner) expected(what string) error {
	c, ok := s.peek()
	if ok {
		return damaged(fmt.Errorf("line %d, column %d: expected %s, found %+q", s.here.lines+1, s.here.offset-s.here.lineStart+1, what, c))
	}
	if err := s.readError(); err != nil {
		return err
	}
	return fmt.Errorf("%w, at line %d: wait until these Agent Receipts are written, or get a fresh copy", format.ErrIncomplete, s.here.lines+1)
}

func (s *scanner) list(in *container) (count int64, err error) {
	for s.skip(1); ; count++ {
		c, _ := s.peek()
		if c == ']' {
			s.skip(1)
			return count, nil
		}
		if count > 0 {
			if c != ',' {
				return 0, s.expected("',' or ']'")
			}
			s.skip(1)
		}
		if c, _ = s.peek(); c != '{' {
			return 0, s.expected("a receipt")
		}
		n, end := s.span(0, false)
		if end != closed {
			return 0, s.cutOrDamaged(s.take(n))
		}
		raw := s.take(n)
		raw.in = in
		s.emit(raw)
	}
}

func (s *scanner) receiptOrExport() error {
	if c, _ := s.peek(); c != '{' {
		return s.expected("a receipt")
	}
	n, end := s.span(0, true)
	if end == unclosed {
		return s.cutOrDamaged(s.take(s.tornPart(n)))
	}
	raw := s.take(n)
	if end == atReceipts {
		return s.export(raw)
	}
	if wrapper, ok := emptyExport(raw.text); ok {
		return readExport(new(container), wrapper, 0, raw)
	}
	s.emit(raw)
	return nil
}

func emptyExport(text string) (wrapper jsjson.Value, ok bool) {
	if len(text) > sniffBytes || !strings.Contains(text, `"exportedAt"`) && !strings.Contains(text, `"chainId"`) {
		return wrapper, false
	}
	wrapper, err := jsjson.ParseStrict(text, jsjson.Offset{})
	return wrapper, err == nil && isExport(wrapper) && !isReceipt(wrapper)
}

// export reads on from the list in an export, whose start is given.
func (s *scanner) export(start rawReceipt) error {
	in := new(container)
	held, err := s.list(in)
	if err != nil {
		return err
	}
	n, end := s.span(1, false)
	rest := s.take(n)
	// Blank lines stand in for the list, so that an error names the right line.
	whole := rawReceipt{text: start.text + "[]" + strings.Repeat("\n", rest.at.Lines-start.at.Lines-strings.Count(start.text, "\n")) + rest.text, at: start.at}
	wrapper, err := jsjson.ParseStrict(whole.text, whole.at)
	if end != closed || err != nil {
		return s.cutOrDamaged(whole)
	}
	return readExport(in, wrapper, held, start)
}

func readExport(in *container, wrapper jsjson.Value, held int64, start rawReceipt) error {
	if isReceipt(wrapper) {
		return start.damaged(errors.New("a receipt holds a list of receipts"))
	}
	if in.readWrapper(wrapper, held); held == 0 && !in.isEmpty() { // no chain could report it
		return start.damaged(fmt.Errorf("an export has no receipts to account for %v", &in.unsigned))
	}
	return nil
}

// cutOrDamaged tells a value that is cut short from one that is damaged.
func (s *scanner) cutOrDamaged(raw rawReceipt) error {
	_, err := jsjson.ParseStrict(strings.TrimRight(raw.text, sniff.Space), raw.at)
	if err != nil && !errors.Is(err, jsjson.ErrTruncated) {
		return damaged(err)
	}
	if _, more := s.peek(); more {
		return damaged(fmt.Errorf("line %d: the receipt that starts here is cut short", raw.at.Lines+1))
	}
	return s.expected("")
}

type spanEnd int

const (
	closed spanEnd = iota
	unclosed
	atReceipts // the '[' of an export's list
)

var receiptsName = regexp.MustCompile(`"receipts"\s*:\s*$`)

// span finds how many unread bytes it takes to close all brackets, depth of
// which are open already.
func (s *scanner) span(depth int, mayBeExport bool) (n int, end spanEnd) {
	inString := false
	for n < len(s.unread) || s.fill() {
		for text := s.unread; n < len(text); n++ {
			c := text[n]
			switch {
			case !structural[c]:
			case c == '"':
				inString = !inString
			case inString && c == '\\':
				n++
			case inString && c == '\n':
				return n, unclosed
			case inString:
			case c == '[' && depth == 1 && mayBeExport:
				// A receipt's first list is its context.
				if mayBeExport = !bytes.Contains(text[max(0, n-64):n], []byte(`"@context"`)); mayBeExport && receiptsName.Match(text[max(0, n-64):n]) {
					return n, atReceipts
				}
				depth++
			case c == '{' && n > 0 && !awaitsValue(text[:n]):
				return n, unclosed
			case c == '{' || c == '[':
				depth++
			case c == '}' || c == ']':
				if depth--; depth == 0 {
					return n + 1, closed
				}
			}
		}
	}
	return len(s.unread), unclosed
}

// structural marks the bytes that span must look at.
var structural = [256]bool{'"': true, '\\': true, '\n': true, '{': true, '}': true, '[': true, ']': true}
