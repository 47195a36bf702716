// Package packtest alters packs for tests. It shares no code with their writer.
package packtest

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// Entry is one member of a pack.
type Entry struct {
	Name    string
	Content []byte
}

// Entries are a pack's members, in order.
type Entries []Entry

// Unpack returns the entries of a pack.
func Unpack(t testing.TB, pack []byte) (entries Entries) {
	t.Helper()
	archive, err := zip.NewReader(bytes.NewReader(pack), int64(len(pack)))
	check(t, err)
	for _, file := range archive.File {
		stream, err := file.Open()
		check(t, err)
		content, err := io.ReadAll(stream)
		check(t, err)
		entries = append(entries, Entry{file.Name, content})
	}
	return entries
}

// Get returns a copy of an entry's content. The entry must exist.
func (e Entries) Get(name string) []byte { return slices.Clone(e[e.index(name)].Content) }

// With returns the entries with other content for one that exists.
func (e Entries) With(name string, content []byte) Entries {
	e = slices.Clone(e)
	e[e.index(name)].Content = content
	return e
}

// Without returns the entries without one that exists.
func (e Entries) Without(name string) Entries {
	at := e.index(name)
	return slices.Concat(e[:at], e[at+1:])
}

// Plus returns the entries and one more.
func (e Entries) Plus(name string, content []byte) Entries {
	return slices.Concat(e, Entries{{name, content}})
}

func (e Entries) index(name string) int {
	return slices.IndexFunc(e, func(entry Entry) bool { return entry.Name == name })
}

// Pack returns the entries as a pack with a correct checksum, after more has added to its zip.
func (e Entries) Pack(t testing.TB, more ...func(*zip.Writer)) []byte {
	t.Helper()
	var pack bytes.Buffer
	archive := zip.NewWriter(&pack)
	for _, entry := range e {
		stream, err := archive.CreateHeader(&zip.FileHeader{Name: entry.Name})
		check(t, err)
		_, err = stream.Write(entry.Content)
		check(t, err)
	}
	for _, add := range more {
		add(archive)
	}
	check(t, archive.SetComment("receiptlog-pack sha256:"+strings.Repeat("0", 64)))
	check(t, archive.Close())
	return Seal(pack.Bytes())
}

// Seal returns a pack with its last 64 bytes replaced by the checksum of the rest.
func Seal(pack []byte) []byte {
	body := slices.Clone(pack[:max(len(pack)-64, 0)])
	return fmt.Appendf(body, "%x", sha256.Sum256(body))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
