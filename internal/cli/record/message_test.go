package record

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

// A line that is let through must have each call that a lenient server finds in it.
func FuzzNoCallIsMissed(f *testing.F) {
	const call = `{"id":1,"method":"tools/call","params":{"name":"t"}}`
	for _, seed := range []string{call, "[" + call + ",1]", "{}" + call, `{"Method":"tools\/call"}`, "{\"a\":\r" + call + "\r}", "1 " + call, `{"id":1,}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		p := readPacket(line)
		if refusal := p.refusal(parseError, "no"); refusal != nil && (!json.Valid(refusal) || bytes.Count(refusal, newline) != 1) {
			t.Fatalf("the refusal is %q", refusal)
		}
		if p.malformed != nil {
			return
		}
		found := len(slices.DeleteFunc(p.messages, func(message object) bool { return !isCall(message) }))
		for _, text := range append(bytes.Split(line, []byte("\r")), line) {
			if calls := lenientCalls(text); calls > found {
				t.Fatalf("%d calls are found, where a server sees %d", found, calls)
			}
		}
	})
}

func lenientCalls(text []byte) (calls int) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for value := (json.RawMessage{}); decoder.Decode(&value) == nil; {
		batch := make([]struct{ Method string }, 1)
		if json.Unmarshal(value, &batch[0]) != nil {
			_ = json.Unmarshal(value, &batch) // as much as fits
		}
		for _, message := range batch {
			if message.Method == "tools/call" {
				calls++
			}
		}
	}
	return calls
}
