// Package vectors gives tests the data that other projects publish. It is not
// part of this repository; RECEIPTLOG_VECTORS names its directory.
package vectors

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a vector file, or skips the test when there are no vectors.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("RECEIPTLOG_VECTORS")
	if dir == "" {
		t.Skip("RECEIPTLOG_VECTORS is not set")
	}
	return filepath.Join(dir, filepath.FromSlash(name))
}

// Load decodes a JSON vector file.
func Load[T any](t testing.TB, name string) T {
	t.Helper()
	var value T
	data, err := os.ReadFile(Path(t, name))
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}
