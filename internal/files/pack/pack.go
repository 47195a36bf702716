// Package pack reads and writes the file that an auditor verifies with no
// network: a zip of receipts, a log's signed heads, and every hash of its tree or an [Excerpt].
// It checks no signature. docs/formats.md has the layout.
package pack

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	// A pack with the whole tree has version 1, which every release reads.
	wholeVersion = 1
	smallVersion = 2

	manifestName = "receiptlog-pack.json"
	logName      = "log.json"
	headsName    = "heads.jsonl"
	filesPrefix  = "files/"

	// A pack ends with sealPrefix and the hex digest of all before that digest,
	// since a zip's own checksums leave its headers out.
	sealPrefix = "receiptlog-pack sha256:"
	digestSize = 2 * sha256.Size

	// A zip starts with its first entry's header, and that entry's name.
	nameOffset = 30
	// StartSize is how much of a stream [Starts] needs.
	StartSize = nameOffset + len(manifestName)
)

// MaxLeaves is the size of the largest log that can be packed.
const MaxLeaves = 1 << 27

// The other limits hold for writing and reading alike.
const (
	maxFiles          = 250_000
	maxNameBytes      = 1024
	maxDirectoryBytes = 64 << 20
	maxUnpackedBytes  = 16 << 30
	maxRecordBytes    = 1 << 20 // the manifest, log.json, or a line of heads.jsonl
	maxHeadsBytes     = 128 << 20
	maxHeads          = 200_000
	maxHeadSignatures = 8
)

var (
	errTooMany  = fmt.Errorf("a pack holds at most %d files, and lists them in at most %d MiB", maxFiles, maxDirectoryBytes>>20)
	errTooLarge = fmt.Errorf("a pack holds at most %d GiB, unpacked", maxUnpackedBytes>>30)
	errHeads    = fmt.Errorf("a pack holds at most %d signed heads, in at most %d MiB", maxHeads, maxHeadsBytes>>20)
)

type manifest struct {
	Version int `json:"version"`
}

// Log is what a pack says of its log, apart from the tree.
type Log struct {
	wire.Head
	// Keys are there to be matched with a pin. None is trusted for being here.
	Keys      []checkpoint.PublicKey `json:"publicKeyPems"`
	Handovers []checkpoint.Envelope  `json:"handovers,omitempty"`
	// LeftOut is what its maker passed over although it could be taken for receipts. It is the maker's word.
	LeftOut []LeftOut `json:"leftOut,omitempty"`
}

// LeftOut is a path that is not in a pack.
type LeftOut struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Starts reports whether content begins as a pack does.
func Starts(content []byte) bool {
	return len(content) >= StartSize && string(content[nameOffset:StartSize]) == manifestName
}

// Is reports whether path is a regular file that begins or ends as a pack does,
// so that damage at one end does not make it a plain file.
func Is(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, StartSize)
	if _, err := file.ReadAt(start, 0); err != nil {
		return false
	}
	_, sealed := readSeal(file, info.Size())
	return Starts(start) || (sealed && bytes.HasPrefix(start, []byte("PK")))
}

func readSeal(file io.ReaderAt, size int64) (digest string, found bool) {
	end := make([]byte, len(sealPrefix)+digestSize)
	if _, err := file.ReadAt(end, size-int64(len(end))); err != nil {
		return "", false
	}
	return strings.CutPrefix(string(end), sealPrefix)
}

// DatabaseStart begins a SQLite file. A pack holds none, since it could be read only from disk.
const DatabaseStart = "SQLite format 3\x00"

func oddInName(r rune) bool { return r == '\\' || r == ':' || !unicode.IsPrint(r) }

// validName allows only names that are safe to unzip.
func validName(name string) bool {
	return len(name) <= maxNameBytes && name != "." && fs.ValidPath(name) && !strings.ContainsFunc(name, oddInName)
}
