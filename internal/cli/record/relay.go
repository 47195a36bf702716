package record

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/receiptlog/receiptlog/receipt/issue"
)

// relay passes an MCP session's lines on unchanged and in order, and records its calls.
type relay struct {
	recorder *recorder
	session  string
	server   io.Writer

	// admitting is held while calls get their receipts, so that none gets one after the end.
	admitting sync.Mutex
	ended     bool

	// ending is held from a call's end to its receipt, so that a cancellation's and a result's stay in order.
	ending sync.Mutex

	// writing keeps a refusal from landing inside one of the server's lines.
	writing sync.Mutex
	client  io.Writer
	// midLine says that the server's last line had no line end.
	midLine bool

	mu sync.Mutex // guards the rest
	// name is the server's own, once it has said it, and command stands in until then.
	name, command string
	running       map[requestID]runningCall
}

type runningCall struct {
	issue.Call
	// cancelled calls have their failure receipt, but may still be answered.
	cancelled bool
}

// admission is a client's line on its way to the server.
type admission struct {
	packet
	calls []issue.Call
	ids   []requestID
	// refused says why the line goes no further, and code is for the client.
	refused error
	code    int
}

// fromClient returns an error if the server can be sent no more.
func (r *relay) fromClient(lines [][]byte) error {
	admissions, err := r.admit(lines)
	for _, a := range admissions {
		if a.refused != nil {
			text := r.recorder.config.refusal(a.refused)
			r.recorder.config.Warn(errors.New(text))
			_ = r.toClient(a.refusal(a.code, text), true) // the server's next line finds out too
		} else if err == nil {
			_, err = r.server.Write(a.line)
		}
	}
	return err
}

// admit logs the calls in lines, or refuses them.
func (r *relay) admit(lines [][]byte) ([]admission, error) {
	r.admitting.Lock()
	defer r.admitting.Unlock()
	if r.ended {
		return nil, io.ErrClosedPipe
	}
	admissions := make([]admission, len(lines))
	var admitted, refused []issue.Call
	for i, line := range lines {
		a := r.inspect(readPacket(line))
		if admissions[i] = a; a.refused == nil {
			admitted = append(admitted, a.calls...)
		} else {
			refused = append(refused, a.calls...)
		}
	}
	unlogged := r.recorder.begin(admitted...)
	r.recorder.refuse(unreadable, refused...)
	for i := range admissions {
		a := &admissions[i]
		if unlogged != nil && a.refused == nil && len(a.calls) > 0 {
			a.refused, a.code = unlogged, internalError
			r.forget(a.ids)
		}
	}
	for _, a := range admissions {
		if a.refused == nil {
			r.cancel(a.messages)
		}
	}
	return admissions, nil
}

// inspect finds a packet's calls. Unless it refuses them, they then count as running.
func (r *relay) inspect(p packet) admission {
	a := admission{packet: p, code: invalidParams}
	if p.malformed != nil {
		a.refused, a.code = fmt.Errorf("the line cannot be read with certainty: %w", p.malformed), parseError
	}
	r.mu.Lock()
	system := cmp.Or(r.name, r.command)
	r.mu.Unlock()
	for _, message := range p.messages {
		if !isCall(message) {
			continue
		}
		params := message.child("params")
		call := issue.Call{ID: uuid.NewString(), Session: r.session, Type: "mcp." + system, System: system, Started: r.recorder.config.Clock.Now()}
		unfaithful := describe(&call, params.get("name"), params.get("arguments"))
		a.refused = cmp.Or(a.refused, message.checkPlain("id", "method", "params"), params.checkPlain("name", "arguments"), unfaithful)
		a.calls, a.ids = append(a.calls, call), append(a.ids, readID(message.get("id")))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, id := range a.ids {
		if other, used := r.running[id]; used && !other.cancelled || id != "" && slices.Contains(a.ids[:i], id) {
			a.refused = cmp.Or(a.refused, errors.New("a call that is still running has the same id, so their results could not be told apart"))
		}
	}
	for i, id := range a.ids {
		if a.refused == nil && id != "" { // without an id, no answer comes
			r.running[id] = runningCall{Call: a.calls[i]}
		}
	}
	return a
}

func (r *relay) forget(ids []requestID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		delete(r.running, id)
	}
}

// cancel ends the calls that messages cancel.
func (r *relay) cancel(messages []object) {
	for _, message := range messages {
		if message.text("method") == "notifications/cancelled" {
			r.cancelCall(readID(message.child("params").get("requestId")))
		}
	}
}

func (r *relay) cancelCall(id requestID) {
	r.ending.Lock()
	defer r.ending.Unlock()
	r.mu.Lock()
	call, known := r.running[id]
	if known {
		r.running[id] = runningCall{Call: call.Call, cancelled: true}
	}
	r.mu.Unlock()
	if known && !call.cancelled {
		r.recorder.endSoon(issue.Event{Call: call.Call, Status: issue.Failure, Error: cancelled})
	}
}

// fromServer returns an error if the client can be sent no more.
func (r *relay) fromServer(lines [][]byte) (err error) {
	r.recordResults(lines)
	for _, line := range lines {
		err = cmp.Or(err, r.toClient(line, false))
	}
	return err
}

func (r *relay) recordResults(lines [][]byte) {
	r.ending.Lock()
	defer r.ending.Unlock()
	var ends []issue.Event
	for _, line := range lines {
		for _, message := range readPacket(line).messages {
			if message.get("method") != nil || message.get("result") == nil && message.get("error") == nil {
				continue // the server's own requests have ids of their own
			}
			if call, known := r.answered(message); known {
				end := outcomeOf(message)
				if end.Call = call.Call; !call.cancelled || end.Status != issue.Failure {
					ends = append(ends, end)
				}
			}
		}
	}
	r.recorder.endSoon(ends...)
}

// answered returns the call that a response ends. From any other it learns the server's name.
func (r *relay) answered(response object) (runningCall, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := readID(response.get("id"))
	call, known := r.running[id]
	if delete(r.running, id); !known && r.name == "" {
		r.name = shortened(serverName(response))
	}
	return call, known
}

func (r *relay) toClient(line []byte, own bool) error {
	if len(line) == 0 {
		return nil
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if own && r.midLine {
		line = slices.Concat(newline, line)
	}
	r.midLine = !bytes.HasSuffix(line, newline)
	_, err := r.client.Write(line)
	return err
}

// awaited returns the calls that are running and not cancelled.
func (r *relay) awaited() []runningCall {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(r.running)), func(call runningCall) bool { return call.cancelled })
}

// end gives a receipt to each call that is still running.
func (r *relay) end() {
	r.admitting.Lock()
	defer r.admitting.Unlock()
	r.ending.Lock()
	defer r.ending.Unlock()
	r.ended = true
	calls := r.awaited()
	slices.SortFunc(calls, func(a, b runningCall) int { return a.Started.Compare(b.Started) })
	ends := make([]issue.Event, len(calls))
	for i, call := range calls {
		ends[i] = issue.Event{Call: call.Call, Status: issue.Failure, Error: unanswered}
	}
	r.recorder.end(ends...)
}
