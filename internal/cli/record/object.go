package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/receiptlog/receiptlog/receipt/issue"
)

// object is a JSON object's members as they were written, repeats included.
type object []member

type member struct {
	name  string
	value json.RawMessage
}

// errNoObject quotes nothing, since the text may hold secrets.
var errNoObject = errors.New("it is not one JSON object")

// readObject also returns the members that came before an error.
func readObject(text []byte) (o object, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return nil, errNoObject
	}
	for {
		token, err := decoder.Token()
		name, isName := token.(string)
		if !isName {
			if _, end := decoder.Token(); err != nil || !errors.Is(end, io.EOF) {
				return o, errNoObject
			}
			return o, nil
		}
		m := member{name: name}
		if decoder.Decode(&m.value) != nil {
			return o, errNoObject
		}
		o = append(o, m)
	}
}

// get returns the last value of a name, or nil.
func (o object) get(name string) (value json.RawMessage) {
	for _, m := range o {
		if m.name == name {
			value = m.value
		}
	}
	return value
}

// text returns a member that is a string, and "" for any other.
func (o object) text(name string) string { return asText(o.get(name)) }

func asText(value json.RawMessage) (text string) {
	_ = json.Unmarshal(value, &text) // it stays empty
	return text
}

// child returns a member that is an object, and nil for any other.
func (o object) child(name string) object {
	child, _ := readObject(o.get(name))
	return child
}

// checkPlain fails if parsers could disagree on one of the names: some take the first of two, and some ignore case.
func (o object) checkPlain(names ...string) error {
	for _, name := range names {
		seen := false
		for _, m := range o {
			if !strings.EqualFold(m.name, name) {
				continue
			}
			if seen || m.name != name {
				return fmt.Errorf("%q is given twice, or in another letter case", name)
			}
			seen = true
		}
	}
	return nil
}

// maxName bounds the names and ids that a receipt holds in clear.
const maxName = 1024

func shortened(name string) string { return fmt.Sprintf("%.*s", maxName, name) }

// describe adds a tool and its arguments, which may be nil, to a call. If it cannot do
// so faithfully it does what it can, and returns an error that quotes neither.
func describe(call *issue.Call, tool, arguments json.RawMessage) error {
	name := asText(tool)
	call.Tool = shortened(name)
	call.Type += "." + call.Tool
	if name == "" || name != call.Tool || strings.ContainsRune(name, utf8.RuneError) {
		return fmt.Errorf("the tool's name must be a text of 1 to %d characters", maxName)
	}
	if arguments == nil {
		return nil
	}
	hash, err := issue.Hash(arguments)
	if err != nil {
		return fmt.Errorf("its arguments cannot be hashed faithfully: %w", err)
	}
	call.Arguments = &hash
	return nil
}

// refusal words why a call did not run, for the agent and its user.
func (c Config) refusal(cause error) string {
	return "logctl record refused this call, so it did not run: " + c.Explain(cause)
}
