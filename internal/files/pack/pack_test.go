package pack

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/packtest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// sample returns a pack of a tree of that size, in which each file holds its given name.
func sample(t testing.TB, size int, names ...string) ([]byte, checkpoint.Tree) {
	var out bytes.Buffer
	w, err := NewWriter(&out)
	check(t, err)
	for _, name := range names {
		file, err := w.Add(name)
		check(t, err)
		_, err = io.WriteString(file, name)
		check(t, err)
	}
	leaves, reference := make([]checkpoint.Hash, size), testonly.New(rfc6962.DefaultHasher)
	for i := range leaves {
		leaves[i] = naivetree.Leaf(i)
		reference.Append(leaves[i][:])
	}
	check(t, w.Finish(Log{}, []checkpoint.SignedHead{{Checkpoint: "synthetic"}}, func(yield func([]checkpoint.Hash, error) bool) {
		for run := range slices.Chunk(leaves, 300) {
			yield(run, nil)
		}
	}))
	return out.Bytes(), checkpoint.Tree{Size: uint64(size), Root: checkpoint.Hash(reference.Hash())}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(content []byte) (*Archive, error) {
	return readArchive(bytes.NewReader(content), int64(len(content)))
}

func TestTreesOfEveryShapeReadBack(t *testing.T) {
	for _, size := range []int{0, 1, 2, 3, 255, 256, 257, 511, 512, 777, 65535, 65536, 65537, 66000} {
		content, tree := sample(t, size)
		archive, err := read(content)
		check(t, err)
		if err := archive.CheckTree(tree); err != nil {
			t.Errorf("size %d: %v", size, err)
		}
		if tree.Root[0]++; archive.CheckTree(tree) == nil {
			t.Errorf("size %d passes with another root", size)
		}
		if over := len(content) - 32*size; over > 1000+size/7 {
			t.Errorf("size %d takes %d bytes more than its leaves", size, over)
		}
	}
}

func TestAlteredTilesAreNamed(t *testing.T) {
	content, tree := sample(t, 66000)
	entries := packtest.Unpack(t, content)
	flip := func(name string, hash int) packtest.Entries {
		hashes := entries.Get(name)
		hashes[32*hash] ^= 1
		return entries.With(name, hashes)
	}
	for want, altered := range map[string]packtest.Entries{
		"leaves 256 to 511 in tiles/0":     flip("tiles/0", 300),
		"leaves 0 to 65535 in tiles/1":     flip("tiles/1", 3),
		"leaves 65536 to 65791 in tiles/0": flip("tiles/1", 256),
		"a leaf from 65792 on":             flip("tiles/0", 65999),
		"tiles/0 has 65999 hashes":         entries.With("tiles/0", entries.Get("tiles/0")[32:]),
		"tiles/1 has 0 hashes":             entries.Without("tiles/1"),
		"tiles/3 has 1 hashes":             entries.Plus("tiles/3", make([]byte, 32)),
	} {
		archive, err := read(altered.Pack(t))
		check(t, err)
		if err := archive.CheckTree(tree); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNamesAreMadeSafeAndDistinct(t *testing.T) {
	given := []string{"a/r.json", "a/r.json", "x\n\\y:\xff", "é.json"}
	content, _ := sample(t, 1, given...)
	archive, err := read(content)
	check(t, err)
	for i, want := range []string{"a/r.json", "2/a/r.json", "x__y_\ufffd", "é.json"} {
		stream, err := archive.Files[i].Open()
		check(t, err)
		if text, err := io.ReadAll(stream); archive.Files[i].Name != want || string(text) != given[i] || err != nil {
			t.Errorf("got %q with %q, %v; want %q", archive.Files[i].Name, text, err, want)
		}
	}
}

func TestEveryCutAndFlippedBitIsRefused(t *testing.T) {
	content, _ := sample(t, 3, "a")
	path := filepath.Join(t.TempDir(), "p")
	for at := range content {
		if _, err := read(content[:at]); err == nil {
			t.Errorf("a cut at %d passes", at)
		}
		flipped := slices.Clone(content)
		for bit := range 8 {
			flipped[at] = content[at] ^ 1<<bit
			if _, err := read(flipped); err == nil {
				t.Errorf("bit %d of byte %d may be flipped", bit, at)
			}
		}
		if check(t, os.WriteFile(path, flipped, 0o600)); !Is(path) {
			t.Errorf("with byte %d altered it is no longer known as a pack", at)
		}
	}
}

func TestHostilePacksAreRefusedByName(t *testing.T) {
	content, _ := sample(t, 3, "a")
	entries := packtest.Unpack(t, content)
	raw := func(headers ...zip.FileHeader) func(*zip.Writer) {
		return func(w *zip.Writer) {
			for _, header := range headers {
				_, err := w.CreateRaw(&header)
				check(t, err)
			}
		}
	}
	link := zip.FileHeader{Name: "files/link"}
	link.SetMode(os.ModeSymlink)
	many, wide := make([]zip.FileHeader, maxFiles), make([]zip.FileHeader, 1200)
	for i := range many {
		many[i].Name = fmt.Sprint("files/", i)
	}
	for i := range wide {
		wide[i].Comment = strings.Repeat("x", 60_000)
	}
	type refusal struct {
		want string
		pack []byte
	}
	cases := []refusal{
		{"pack of version 3", entries.With(manifestName, []byte(`{"version":3}`)).Plus("new", nil).Pack(t)},
		{"names no version", entries.With(manifestName, []byte(`{}`)).Pack(t)},
		{"does not start with", entries.Without(manifestName).Pack(t)},
		{"lacks log.json", entries.Without(logName).Pack(t)},
		{"lacks heads.jsonl", entries.Without(headsName).Pack(t)},
		{`two entries named "files/a"`, entries.Plus("files/a", nil).Pack(t)},
		{`two entries named "log.json"`, entries.Plus(logName, []byte("{}")).Pack(t)},
		{"log.json is larger", entries.With(logName, make([]byte, maxRecordBytes+1)).Pack(t)},
		{"heads.jsonl, line 2", entries.With(headsName, []byte("{}\n[\n")).Pack(t)},
		{"at most 200000 signed heads", entries.With(headsName, bytes.Repeat([]byte("{}\n"), maxHeads+1)).Pack(t)},
		{"at most 200000 signed heads", entries.Without(headsName).Pack(t, raw(zip.FileHeader{Name: headsName, UncompressedSize64: maxHeadsBytes + 1}))},
		{"at most 16 GiB", entries.Pack(t, raw(zip.FileHeader{Name: "files/b", UncompressedSize64: 9 << 30}, zip.FileHeader{Name: "files/c", UncompressedSize64: 9 << 30}))},
		{"larger than the file", entries.Pack(t, raw(zip.FileHeader{Name: "files/b", CompressedSize64: 1 << 20}))},
		{"tiles/1 is compressed", entries.Pack(t, raw(zip.FileHeader{Name: "tiles/1", Method: zip.Deflate}))},
		{"no pack may have", entries.Pack(t, raw(link))},
		{"at most 250000 files", entries.Pack(t, raw(many...))},
		{"in at most 64 MiB", entries.Pack(t, raw(wide...))},
	}
	for _, name := range []string{"files/../x", "files//x", "files/", "files/a\\b", "files/\x1b[2J", "files/\xff", "/files/x", "tiles/4", "other", "files/" + strings.Repeat("x", 1025)} {
		cases = append(cases, refusal{"no pack may have", entries.Plus(name, nil).Pack(t)})
	}
	for i, c := range cases {
		if _, err := read(c.pack); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}

func TestADatabaseInAPackIsNotOpened(t *testing.T) {
	content, _ := sample(t, 1)
	archive, err := read(packtest.Unpack(t, content).Plus("files/db", []byte(DatabaseStart)).Pack(t))
	check(t, err)
	if _, err := archive.Files[0].Open(); err == nil {
		t.Error("it was opened")
	}
}

func FuzzRead(f *testing.F) {
	content, tree := sample(f, 3, "a")
	f.Add(content, "tile/0/000.p/3")
	f.Add(packtest.Unpack(f, content).Pack(f), "tile/1/000")
	f.Fuzz(func(t *testing.T, content []byte, path string) {
		archive, err := read(packtest.Seal(content))
		if err != nil {
			return
		}
		for _, file := range archive.Files {
			if stream, err := file.Open(); err == nil {
				if size, _ := io.Copy(io.Discard, stream); size > file.Size || !filepath.IsLocal(file.Name) {
					t.Errorf("%q gave %d bytes, and states %d", file.Name, size, file.Size)
				}
			}
		}
		if first, _ := archive.hashes(0, 0, 1); archive.CheckTree(tree) == nil && checkpoint.Hash(first) != naivetree.Leaf(0) {
			t.Error("another leaf passes")
		}
		if tile, err := wire.ParseTilePath(path); err == nil {
			if hashes, err := archive.Tile(t.Context(), tile); err == nil && len(hashes) != 32*tile.W {
				t.Errorf("%s has %d bytes", path, len(hashes))
			}
		}
	})
}

func TestHeadsThatWouldNotFitAreThinned(t *testing.T) {
	for _, test := range []struct{ heads, bytes, want int }{{5, 1, 5}, {maxHeads + 1, 1, maxHeads/2 + 1}, {130, 1 << 20, 65}} {
		heads, note := make([]checkpoint.SignedHead, test.heads), checkpoint.Note(strings.Repeat("x", test.bytes))
		for i := range heads {
			heads[i].Tree.Size, heads[i].Checkpoint = uint64(i+1), note
		}
		if thin := Thin(heads); len(thin) != test.want || thin[len(thin)-1].Tree.Size != uint64(test.heads) {
			t.Errorf("%+v: %d are left", test, len(thin))
		}
	}
}

func FuzzExcerpt(f *testing.F) {
	span := append([]byte{0, 1, 0, 0, 0, 0, 0, 0, 0, 3}, make([]byte, 32)...)
	f.Add(span, []byte(`[{"payloadType":"t","payload":"e30=","signatures":[{"keyid":"k","sig":"AA=="}]}]`+"\n"))
	f.Add(append(span, span[:20]...), []byte("[]\n"))
	f.Fuzz(func(t *testing.T, spans, lookups []byte) {
		e := &Excerpt{Room: MaxExcerptBytes}
		if e.parseSpans(spans) != nil || e.parseLookups(lookups) != nil {
			return
		}
		size := 0
		for span, hashes := range e.spans {
			if size += spanHeaderBytes + len(hashes); len(hashes) != 32*span.W {
				t.Errorf("%v has %d bytes", span, len(hashes))
			}
		}
		if size != len(spans) || len(e.Lookups) > len(lookups) {
			t.Errorf("%d of %d bytes are spans, and there are %d questions", size, len(spans), len(e.Lookups))
		}
	})
}
