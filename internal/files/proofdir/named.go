package proofdir

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// HasExtension reports whether a file is named as a proof, in any letter case.
func HasExtension(path string) bool { return strings.EqualFold(filepath.Ext(path), extension) }

// ReadFile reads a proof that lies in no [Dir], and verifies nothing.
func ReadFile(path string) (proof checkpoint.ProofFile, err error) {
	text, err := disk.ReadText(path, maxBytes)
	if err != nil {
		return proof, err
	}
	if proof, err = checkpoint.ParseProofFile(text); err != nil {
		err = fmt.Errorf("%s is damaged, or is no proof file (%w): get the proof again", path, err)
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
