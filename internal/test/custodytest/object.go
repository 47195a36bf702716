package custodytest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

// Object is a JSON object. It is untyped so that a test can put anything anywhere.
// Paths are names joined by dots. A value that cannot be JSON is a bug in the
// test, and panics.
type Object map[string]any

// Get returns the value at path, or nil.
func (o Object) Get(path string) any {
	parent, name := o.parent(path)
	return parent[name]
}

// Set puts a value into an object that exists, and returns o.
func (o Object) Set(path string, value any) Object {
	parent, name := o.parent(path)
	parent[name] = value
	return o
}

// Delete removes members, and returns o.
func (o Object) Delete(paths ...string) Object {
	for _, path := range paths {
		parent, name := o.parent(path)
		delete(parent, name)
	}
	return o
}

func (o Object) parent(path string) (Object, string) {
	name, rest, deeper := strings.Cut(path, ".")
	if !deeper {
		return o, name
	}
	if decoded, ok := o[name].(map[string]any); ok {
		return Object(decoded).parent(rest)
	}
	child, _ := o[name].(Object)
	return child.parent(rest)
}

// Clone returns a deep copy.
func (o Object) Clone() Object { return ToObject(o) }

// ToObject returns a copy of a value, such as a [Bundle], that can be edited by path.
func ToObject(value any) Object { return decoded[Object](value) }

// Canon returns a value as compact JSON with sorted names.
func Canon(value any) []byte { return marshal(decoded[any](value)) }

// Digest returns the hex SHA-256 of salt, which may be nil, and the value.
func Digest(value any, salt []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(slices.Concat(salt, Canon(value))))
}

// Sign returns an envelope around a value.
func Sign(key *checkpoint.PrivateKey, payloadType string, value any) checkpoint.Envelope {
	return errtest.Must(key.SignEnvelope(payloadType, Canon(value)))
}

func marshal(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	must(encoder.Encode(value))
	return bytes.TrimSpace(text.Bytes())
}

func decoded[T any](value any) (copied T) {
	must(json.Unmarshal(marshal(value), &copied))
	return copied
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
