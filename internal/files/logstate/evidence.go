package logstate

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// Evidence holds two heads that one log signed and could not reconcile.
type Evidence struct {
	Version int                    `json:"version"`
	URL     string                 `json:"url"`
	LogID   string                 `json:"log"`
	Keys    []checkpoint.PublicKey `json:"publicKeyPems"`
	// Handovers tie the keys together. One of them may stand as Known or Shown.
	Handovers []checkpoint.Envelope `json:"handovers,omitempty"`
	// Witnesses are verifier keys for cosignatures on Known, which date it.
	Witnesses []string `json:"witnessVkeys,omitempty"`
	// Kind is "fork" or "shrunk".
	Kind string `json:"kind"`
	// Known was seen first, or came with a receipt. Shown contradicts it.
	Known wire.Head `json:"known"`
	Shown wire.Head `json:"shown"`
	// Consistency leads from the larger head to the smaller size.
	Consistency []checkpoint.Hash `json:"consistency,omitempty"`
}

// Save writes e under stateDir and returns the file's path. Evidence must not
// be lost to a read-only home, so it then goes to a new temporary directory.
func (e Evidence) Save(stateDir string) (string, error) {
	e.Version = version
	text, err := json.MarshalIndent(e, "", "  ")
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(text)
	write := func(dir string) (string, error) {
		path := filepath.Join(dir, fmt.Sprintf("%s-%x.json", e.Kind, sum[:8]))
		return path, disk.WriteFile(path, append(text, '\n'), 0o644)
	}
	if dir := filepath.Join(stateDir, "evidence"); stateDir != "" && os.MkdirAll(dir, 0o700) == nil {
		if path, err := write(dir); err == nil {
			return path, nil
		}
	}
	dir, err := os.MkdirTemp("", "receiptlog-evidence-")
	if err != nil {
		return "", err
	}
	return write(dir)
}
