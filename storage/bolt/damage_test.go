package bolt_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/storetest"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

var pageSize = os.Getpagesize()

// sample is a small log with branch pages, overflow pages and free pages.
type sample struct {
	model storetest.Model
	dir   string
	file  []byte
}

func newSample(t *testing.T) *sample {
	s := &sample{dir: t.TempDir()}
	store := open(t, s.dir)
	for i := range 6 {
		s.model.Grow(t, store, 270, storage.Record{Kind: "kept", Key: uint64(i), Value: fmt.Appendf(nil, "%900d", i)},
			storage.Record{Kind: "month", Key: uint64(i), Value: []byte("small")})
	}
	must(t, store.Close())
	file, err := os.ReadFile(s.path())
	must(t, err)
	used := len(bytes.TrimRight(file, "\x00"))
	s.file = file[:(used/pageSize+2)*pageSize]
	if s.try(t, "no damage", s.file) {
		t.Fatal("the sample is refused")
	}
	return s
}

func (s *sample) path() string { return filepath.Join(s.dir, bolt.FileName) }

// try requires each read of file, before and after a write, to give the right
// answer or ErrDamaged. It reports whether any gave ErrDamaged.
func (s *sample) try(t *testing.T, what string, file []byte) (noticed bool) {
	t.Helper()
	must(t, os.WriteFile(s.path(), file, 0o600))
	store, err := bolt.Open(s.dir, nil)
	if err == nil {
		defer store.Close()
		m := s.model
		err = errors.Join(m.Compare(t, store), m.Append(t, store, naivetree.Range(m.Size(), m.Size()+300)), m.Compare(t, store))
	} else if after, _ := os.ReadFile(s.path()); !bytes.Equal(after, file) {
		t.Fatalf("%s: the refused file was changed", what)
	}
	if err != nil && (errors.Is(err, storetest.ErrWrong) || !errors.Is(err, storage.ErrDamaged)) {
		t.Fatalf("%s: %.600v", what, err)
	}
	return err != nil
}

func (s *sample) edited(edit func(file []byte)) []byte {
	file := bytes.Clone(s.file)
	edit(file)
	return file
}

func TestRuinedFileIsRefused(t *testing.T) {
	s := newSample(t)
	for what, file := range map[string][]byte{
		"empty":       nil,
		"one byte":    s.file[:1],
		"one page":    s.file[:pageSize],
		"meta only":   s.file[:2*pageSize],
		"half":        s.file[:len(s.file)/2],
		"zeros":       make([]byte, len(s.file)),
		"text":        []byte("this is not a database\n"),
		"garbage":     s.edited(func(f []byte) { _, _ = rand.NewChaCha8([32]byte{}).Read(f) }),
		"meta 0 zero": s.edited(func(f []byte) { clear(f[:pageSize]) }),
		"meta 1 zero": s.edited(func(f []byte) { clear(f[pageSize : 2*pageSize]) }),
		"meta 0 bit":  s.edited(func(f []byte) { f[64] ^= 1 }),
		"meta 1 bit":  s.edited(func(f []byte) { f[pageSize+64] ^= 1 }),
	} {
		if !s.try(t, what, file) {
			t.Errorf("%s: not noticed", what)
		}
	}
}

func TestEachPageOverwritten(t *testing.T) {
	t.Parallel()
	s := newSample(t)
	var noticed int
	for at := 0; at < len(s.file); at += pageSize {
		for _, fill := range []byte{0, 0xFF} {
			file := s.edited(func(f []byte) { copy(f[at:], bytes.Repeat([]byte{fill}, pageSize)) })
			if s.try(t, fmt.Sprintf("page %d filled with %#x", at/pageSize, fill), file) {
				noticed++
			}
		}
	}
	if noticed < 10 {
		t.Errorf("only %d were noticed", noticed)
	}
}

func TestFlippedBits(t *testing.T) {
	t.Parallel()
	s := newSample(t)
	random := rand.New(rand.NewPCG(3, 4))
	var noticed int
	for i := range flips {
		// Most flips go near the start of a page, where its structure is.
		at := random.IntN(len(s.file)/pageSize)*pageSize + random.IntN([]int{16, 64, 400, pageSize}[i%4])
		bit := byte(1) << random.IntN(8)
		if s.try(t, fmt.Sprintf("byte %d, bit %#x", at, bit), s.edited(func(f []byte) { f[at] ^= bit })) {
			noticed++
		}
	}
	if noticed < flips/10 {
		t.Errorf("only %d were noticed", noticed)
	}
}

const flips = 500
