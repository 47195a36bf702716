package logstate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const handoverInfix = "-handover-"

type storedHandover struct {
	Version  int                 `json:"version"`
	Handover checkpoint.Envelope `json:"handover"`
}

// Handovers returns those that are remembered, from whichever URL: a key is retired everywhere.
func Handovers(stateDir string) ([]checkpoint.Handover, error) {
	if stateDir == "" {
		return nil, nil
	}
	dir := filepath.Join(stateDir, "logs")
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the remembered key handovers: %w", err)
	}
	var handovers []checkpoint.Handover
	for _, file := range files {
		if !strings.Contains(file.Name(), handoverInfix) {
			continue
		}
		path := filepath.Join(dir, file.Name())
		text, err := disk.ReadText(path, maxRecordBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue // just forgotten
		}
		if err != nil {
			return nil, fmt.Errorf("reading a remembered key handover: %w", err)
		}
		handover, err := parseHandover(text)
		if err != nil {
			return nil, fmt.Errorf("%s, which remembers a key handover, cannot be used: %w. Restore or delete it", path, err)
		}
		handovers = append(handovers, handover)
	}
	return handovers, nil
}

func parseHandover(text []byte) (checkpoint.Handover, error) {
	var stored storedHandover
	err := json.Unmarshal(text, &stored)
	if err := checkVersion(stored.Version, err); err != nil {
		return checkpoint.Handover{}, err
	}
	return stored.Handover.OpenHandover()
}

// KeepHandover remembers a handover. It replaces no other by the same key, so
// two that conflict stay to be found.
func (s State) KeepHandover(ctx context.Context, handover checkpoint.Handover) error {
	name := Log{handover.LogID, handover.From}.hash() + handoverInfix + digest(handover.Envelope.Payload)
	if _, err := os.Stat(s.path(name)); err == nil {
		return nil
	}
	_, err := writeIf(ctx, s, name, storedHandover{Version: version, Handover: handover.Envelope}, func() (bool, error) { return true, nil })
	return err
}
