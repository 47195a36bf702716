package proofdir

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// StartSize is how much of a file [Claims] needs.
const StartSize = 4096

// Claims reports whether a file is named as a proof, or starts as one. It may still be damaged.
func Claims(path string, start []byte) bool {
	text, _ := io.ReadAll(disk.NewTextReader(bytes.NewReader(start))) // start may end inside a character
	return strings.EqualFold(filepath.Ext(path), extension) || bytes.HasPrefix(bytes.TrimSpace(text), []byte("c2sp.org/tlog-proof@"))
}

// ReadFile is [ReadStream] for the file at path.
func ReadFile(path string) (checkpoint.ProofFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return checkpoint.ProofFile{}, err
	}
	defer file.Close()
	return ReadStream(path, file)
}

// ReadStream reads a proof that lies in no [Dir], and verifies nothing.
func ReadStream(path string, content io.Reader) (proof checkpoint.ProofFile, err error) {
	text, err := io.ReadAll(io.LimitReader(disk.NewTextReader(content), maxBytes+1))
	switch {
	case err != nil:
		return proof, fmt.Errorf("%s: %w", path, err)
	case !Claims(path, text):
		return proof, fmt.Errorf("%s is no proof file", path)
	case len(text) > maxBytes:
		return proof, fmt.Errorf("%s is too large to be a proof file", path)
	}
	if proof, err = checkpoint.ParseProofFile(text); err != nil {
		err = fmt.Errorf("%s is damaged (%w): get the proof again", path, err)
	}
	return proof, err
}

var longHex = regexp.MustCompile(`[[:xdigit:]]{64,}`)

// LeafInName returns the one run of 64 hex characters in a file's name, to which a browser may have added.
func LeafInName(path string) (leaf checkpoint.Hash, found bool) {
	runs := slices.DeleteFunc(longHex.FindAllString(filepath.Base(path), -1), func(run string) bool { return len(run) != 2*len(leaf) })
	if len(runs) != 1 {
		return leaf, false
	}
	leaf, err := checkpoint.ParseHash(strings.ToLower(runs[0]))
	return leaf, err == nil
}
