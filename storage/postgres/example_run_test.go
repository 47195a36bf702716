package postgres_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

// An example with an Output comment could neither start a server nor skip without one.
func TestTheExample(t *testing.T) {
	t.Setenv("DATABASE_URL", pgtest.Start(t).URL())
	output, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	stdout := os.Stdout
	defer func() { os.Stdout = stdout }()
	os.Stdout = output
	Example()
	if got, err := os.ReadFile(output.Name()); string(got) != "acme has size 1\nglobex has size 1\n[acme globex]\n" {
		t.Errorf("got %q (%v)", got, err)
	}
}
