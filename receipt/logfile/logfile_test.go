package logfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestTreesAndProofsAgreeWithANaiveTree(t *testing.T) {
	var text strings.Builder
	var leaves naivetree.Leaves
	for i := range 2100 { // enough to fill a page of hashes
		leaf := fmt.Sprintf(`{"é":%d}`, i)
		hash := checkpoint.LeafHash([]byte(leaf))
		leaves = append(leaves, hash)
		text.WriteString([]string{
			fmt.Sprintf("%q\n", leaf),
			fmt.Sprintf("{\"hash\": %q}\r\n\r\n", hash),
			fmt.Sprintf("{\"hash\":%q,\"pruned\":%q}\n \n", checkpoint.Hash{}, hash),
		}[i%3])
	}
	log, err := read(strings.NewReader("\ufeff" + text.String()))
	if err != nil || log.Size() != uint64(len(leaves)) {
		t.Fatal(err)
	}
	sizes := []uint64{0, 1, 2, 3, 4, 7, 8, 9, 2047, 2048, 2049, 2100}
	for i, size := range sizes {
		tree, err := log.Tree(size)
		if err != nil || tree != leaves[:size].Tree() {
			t.Fatalf("size %d: %v, %v", size, tree, err)
		}
		for _, older := range sizes[:i+1] {
			proof, err := log.Consistency(older, size)
			if err = errors.Join(err, tree.VerifyExtends(leaves[:older].Tree(), proof)); err != nil {
				t.Errorf("%d to %d: %v", older, size, err)
			}
		}
	}
	if _, err := log.Consistency(3, 2); err == nil {
		t.Error("a smaller tree extends a larger")
	}
}

func TestTornLineIsIgnoredAndExplained(t *testing.T) {
	log, err := read(strings.NewReader("\"a\"\n\"b\""))
	if err != nil || log.Size() != 1 {
		t.Fatal(log, err)
	}
	if _, err := log.Tree(2); err == nil || !strings.Contains(err.Error(), "no line end") {
		t.Error(err)
	}
}

func TestBadLineIsNamed(t *testing.T) {
	for _, line := range []string{"text", "7", "{}", `{"hash":"AB"}`, `"cut`, `{"payload":"x"}`} {
		if _, err := read(strings.NewReader("\"a\"\n\n" + line + "\n")); err == nil || !strings.HasPrefix(err.Error(), "line 3 ") {
			t.Errorf("%s: %v", line, err)
		}
	}
	if _, err := read(strings.NewReader(strings.Repeat("x", maxLineBytes+1))); err == nil || !strings.Contains(err.Error(), "line 1 is longer") {
		t.Error(err)
	}
	if _, err := Read(filepath.Join(t.TempDir(), "log.jsonl")); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("\"a\"\r\n\n\"\\ud800\"\n{\"pruned\":\"" + strings.Repeat("0", 64) + "\"}\n\"torn"))
	f.Fuzz(func(t *testing.T, text []byte) {
		log, err := read(bytes.NewReader(text))
		if err != nil {
			return
		}
		if lines := bytes.Count(text, []byte("\n")); log.Size() > uint64(lines) {
			t.Errorf("%d leaves in %d lines", log.Size(), lines)
		}
		older, olderErr := log.Tree(log.Size() / 2)
		newer, newerErr := log.Tree(log.Size())
		proof, err := log.Consistency(older.Size, newer.Size)
		if err := errors.Join(olderErr, newerErr, err, newer.VerifyExtends(older, proof)); err != nil {
			t.Error(err)
		}
	})
}

func TestScanPassesWholeLinesAndReturnsTheRest(t *testing.T) {
	long := strings.Repeat("long ", 2000) // more than one read
	var leaves naivetree.Leaves
	rest, err := Scan(strings.NewReader("\""+long+"\"\r\n\n\"torn "), func(leaf checkpoint.Hash, _ []byte) error {
		leaves = append(leaves, leaf)
		return nil
	})
	if err != nil || string(rest) != `"torn` || len(leaves) != 1 || leaves[0] != checkpoint.LeafHash([]byte(long)) {
		t.Errorf("got %v and %q, %v", leaves, rest, err)
	}
}
