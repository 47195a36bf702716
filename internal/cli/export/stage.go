package export

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/receiptlog/receiptlog/receipt"
)

// maxFileBytes is above the largest receipt, even one saved as UTF-16.
const maxFileBytes = 128 << 20

// stage copies the bundles in from to dir, and returns a result for each file
// that is named like one. Those that were staged have no outcome yet.
func stage(from, dir string) ([]*Result, error) {
	entries, err := os.ReadDir(from)
	if err != nil {
		return nil, fmt.Errorf("--receipts must be a directory of receipts: %w", err)
	}
	var files []*Result
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if entry.IsDir() || !strings.HasSuffix(name, ".json") || strings.HasSuffix(name, ".authorization.json") {
			continue
		}
		file := &Result{Name: entry.Name()}
		files = append(files, file)
		if !entry.Type().IsRegular() || strings.HasPrefix(name, ".") {
			file.Outcome, file.Why = Skipped, "it is hidden, a link or a special file"
			continue
		}
		private := filepath.Join(dir, file.Name)
		if err := stageBundle(filepath.Join(from, file.Name), private); err != nil {
			file.Outcome, file.Why = Refused, strings.TrimPrefix(err.Error(), private+": ")
			if err := os.RemoveAll(private); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

func stageBundle(path, private string) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	content, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	if err != nil {
		return err
	}
	if len(content) > maxFileBytes {
		return errors.New("it is too large to be a receipt")
	}
	if err := os.WriteFile(private, content, 0o600); err != nil {
		return err
	}
	items, err := receipt.Read(private)
	if err == nil && items[0].Format != receipt.Custody {
		return errors.New("it is not an agent-custody receipt bundle")
	}
	return err
}
