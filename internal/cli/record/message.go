package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/issue"
)

// What a receipt says of a failure. It never quotes the tool, whose words may hold the call's values.
const (
	toolFailed = "the tool reported an error"
	cancelled  = "cancelled by the client"
	unanswered = "the server ended without an answer"
	unreadable = "it could not be recorded faithfully"
)

// JSON-RPC's error codes.
const (
	parseError    = -32700
	invalidParams = -32602
	internalError = -32603
)

// packet is one line of JSON-RPC: a message, or a batch of them.
type packet struct {
	line     []byte
	messages []object
	batch    bool
	// malformed says why a server might find a call in the line that is not among the messages.
	malformed error
}

func readPacket(line []byte) packet {
	p := packet{line: line}
	text := bytes.TrimSpace(withoutBOM(line))
	if !bytes.ContainsRune(text, '{') { // no call can begin here
		return p
	}
	texts := []json.RawMessage{text}
	if text[0] == '[' {
		texts = nil
		if p.batch = json.Unmarshal(text, &texts) == nil; !p.batch {
			p.malformed = errNoObject
		}
	}
	for _, text := range texts {
		message, err := readObject(text)
		if p.messages = append(p.messages, message); err != nil && bytes.ContainsRune(text, '{') {
			p.malformed = err
		}
	}
	if p.malformed == nil && bytes.ContainsRune(text, '\r') {
		p.malformed = errors.New("it has a carriage return inside, which some servers take for a line end")
	}
	return p
}

// isCall reports a message that any server could take for a tool call.
func isCall(message object) bool {
	return slices.ContainsFunc(message, func(m member) bool {
		return strings.EqualFold(m.name, "method") && asText(m.value) == "tools/call"
	})
}

// requestID is the same for every spelling of one id, since a server may write it anew. It is empty for none.
type requestID string

func readID(value json.RawMessage) requestID {
	if bytes.HasPrefix(value, []byte(`"`)) {
		return requestID(`"` + asText(value))
	}
	if number, err := strconv.ParseFloat(string(value), 64); err == nil && math.Abs(number) < 1<<53 {
		return requestID(strconv.FormatFloat(number+0, 'f', -1, 64))
	}
	if string(value) == "null" {
		return ""
	}
	return requestID(value)
}

// outcomeOf reads the answer to a call.
func outcomeOf(response object) issue.Event {
	if failure := response.get("error"); failure != nil && string(failure) != "null" {
		code, _ := strconv.Atoi(string(response.child("error").get("code")))
		return issue.Event{Status: issue.Failure, Error: "JSON-RPC error " + strconv.Itoa(code), Result: failure}
	}
	event, result := issue.Event{Status: issue.Success, Result: response.get("result")}, response.child("result")
	switch kind := result.text("resultType"); {
	case string(result.get("isError")) == "true":
		event.Status, event.Error = issue.Failure, toolFailed
	case kind != "" && kind != "complete", result.child("task").get("taskId") != nil:
		event.Status = issue.Pending // the server wants more input, or goes on by itself
	}
	return event
}

// serverName returns what a server calls itself in a response, or "".
func serverName(response object) string {
	result := response.child("result")
	if info := result.child("serverInfo"); info != nil {
		return info.text("name")
	}
	return result.child("_meta").child("io.modelcontextprotocol/serverInfo").text("name")
}

type errorResponse struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Error   errorObject     `json:"error"`
}

type errorObject struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// refusal returns the line that answers each of a packet's requests with an error, or nil if none is due.
func (p packet) refusal(code int, text string) []byte {
	var answers [][]byte
	answer := func(id json.RawMessage) {
		encoded, _ := json.Marshal(errorResponse{"2.0", id, errorObject{code, text}}) // the id was read as JSON
		answers = append(answers, encoded)
	}
	for _, message := range p.messages {
		if id := message.get("id"); id != nil && (message.get("method") != nil || isCall(message)) {
			answer(id)
		}
	}
	if len(answers) == 0 && p.malformed != nil {
		answer(nil)
	}
	switch {
	case len(answers) == 0:
		return nil
	case p.batch:
		return slices.Concat([]byte("["), bytes.Join(answers, []byte(",")), []byte("]\n"))
	}
	return append(answers[0], newline...)
}
