package api

import (
	"bytes"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/tlog"
)

// compact reads appends as programs send them: members in order, on one line.
// A JSON decoder takes longer over a leaf than the log does to commit it. Any other
// spelling, and every mistake, is left to the decoder.
type compact struct {
	rest []byte
	// trail is the last one that was read, from the text trailText. A batch's entries mostly share one.
	trail     *checkpoint.Hash
	trailText []byte
}

// skip passes the given parts, or none. A space may follow each, as Python writes JSON, except a quote.
func (c *compact) skip(parts ...string) bool {
	rest := c.rest
	for _, part := range parts {
		if len(rest) < len(part) || string(rest[:len(part)]) != part {
			return false
		}
		if rest = rest[len(part):]; len(rest) > 0 && rest[0] == ' ' && part != `"` {
			rest = rest[1:]
		}
	}
	c.rest = rest
	return true
}

// flag reads a member that is true, false or left out.
func (c *compact) flag(name string) bool {
	return !c.skip(",", name, "false") && c.skip(",", name, "true")
}

// hash reads the rest of a string whose quote is open.
func (c *compact) hash(into *checkpoint.Hash) bool {
	const digits = 2 * len(into)
	if len(c.rest) < digits || into.UnmarshalText(c.rest[:digits]) != nil {
		return false
	}
	c.rest = c.rest[digits:]
	return c.skip(`"`)
}

// entry leaves its object open.
func (c *compact) entry() (e tlog.Entry, ok bool) {
	ok = c.skip(`{"leafHash":`, `"`) && c.hash(&e.Leaf)
	if ok && c.skip(",", `"slot":`, `"`) {
		e.Slot = new(checkpoint.Hash)
		ok = c.hash(e.Slot)
	}
	if ok && c.skip(",", `"trail":`, `"`) {
		ok = c.readTrail()
		e.Trail = c.trail
	}
	return e, ok
}

func (c *compact) readTrail() bool {
	if rest, same := bytes.CutPrefix(c.rest, c.trailText); same && c.trail != nil {
		c.rest = rest
		return true
	}
	text := c.rest
	c.trail = new(checkpoint.Hash)
	ok := c.hash(c.trail)
	c.trailText = text[:len(text)-len(c.rest)]
	return ok
}

func (c *compact) end() (witnessed, ok bool) {
	witnessed = c.flag(`"witnessed":`)
	return witnessed, c.skip("}") && len(bytes.TrimLeft(c.rest, "\r\n")) == 0
}

func compactAppend(body []byte) (r appendRequest, ok bool) {
	c := compact{rest: body}
	entry, ok := c.entry()
	if !ok {
		return r, false
	}
	r.entries = []tlog.Entry{entry}
	r.witnessed, ok = c.end()
	return r, ok
}

func compactBatch(body []byte) (r appendRequest, ok bool) {
	c := compact{rest: body}
	if !c.skip(`{"leaves":`, "[") {
		return r, false
	}
	const shortestEntry = len(`{"leafHash":""}`) + 2*len(checkpoint.Hash{})
	r.entries = make([]tlog.Entry, 0, min(len(body)/shortestEntry, wire.MaxBatch))
	for more := true; more; more = c.skip(",") {
		entry, ok := c.entry()
		if !ok || !c.skip("}") || len(r.entries) == wire.MaxBatch {
			return r, false
		}
		r.entries = append(r.entries, entry)
	}
	if !c.skip("]") {
		return r, false
	}
	r.proofs = c.flag(`"proofs":`)
	r.witnessed, ok = c.end()
	return r, ok
}
