// Package proofdir keeps C2SP .tlog-proof files, each named for its leaf hash.
// A file's proof is thus found by the file's content, whatever it is called.
package proofdir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const (
	extension = ".tlog-proof"
	maxBytes  = 1 << 20
)

// Dir is the path of a directory of proofs.
type Dir string

// IsProofName reports whether a file has a name that [Dir.Write] gives.
func IsProofName(name string) bool {
	stem, found := strings.CutSuffix(name, extension)
	_, err := checkpoint.ParseHash(stem)
	return found && err == nil
}

// Path returns where the proof for leaf lies.
func (d Dir) Path(leaf checkpoint.Hash) string {
	return filepath.Join(string(d), leaf.String()+extension)
}

// Read verifies nothing. If there is no proof, the error matches [os.ErrNotExist].
func (d Dir) Read(leaf checkpoint.Hash) (checkpoint.ProofFile, error) {
	text, err := disk.ReadText(d.Path(leaf), maxBytes)
	if err != nil {
		return checkpoint.ProofFile{}, err
	}
	proof, err := checkpoint.ParseProofFile(text)
	if err != nil {
		return proof, fmt.Errorf("%s is damaged (%w): submit the file again to replace it", d.Path(leaf), err)
	}
	return proof, nil
}

// Write replaces the proof for leaf. It does not wait for the disk, since a
// proof that a crash damages can be had from the log again.
func (d Dir) Write(leaf checkpoint.Hash, proof client.Proof) error {
	temp, err := os.CreateTemp(string(d), ".tmp-*")
	if err != nil {
		return err
	}
	_, err = temp.Write(checkpoint.ProofFile{Inclusion: proof.Inclusion, Checkpoint: proof.Head.Checkpoint}.Bytes())
	if err = errors.Join(err, temp.Chmod(0o644), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), d.Path(leaf))
	}
	if err != nil {
		os.Remove(temp.Name())
	}
	return err
}
