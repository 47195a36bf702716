package js_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/jstest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/packtest"
)

type object = map[string]any

func formatVectors() json.RawMessage { return errtest.Must(os.ReadFile("../vectors/formats.json")) }

func TestTheLibraryAgreesWithEveryVector(t *testing.T) {
	t.Parallel()
	jstest.Run(t, "vectors.test.js", formatVectors())
}

func TestProofsAndTilesAgreeWithTheNaiveTree(t *testing.T) {
	t.Parallel()
	all := naivetree.Range(0, 4113)
	levels := map[int][][]checkpoint.Hash{}
	for _, height := range []int{4, 8} {
		for span := 1; span <= len(all); span <<= height {
			var level []checkpoint.Hash
			for end := span; end <= len(all); end += span {
				level = append(level, all[end-span:end].Tree().Root)
			}
			levels[height] = append(levels[height], level)
		}
	}
	sizes := []int{31, 32, 255, 256, 257, 513, 4096, len(all)}
	for size := range 19 {
		sizes = append(sizes, size)
	}
	var trees []object
	for _, size := range sizes {
		proofs := []object{}
		for i := range size {
			if size <= 32 || slices.Contains([]int{0, 15, 16, 255, 256, size / 3, size - 1}, i) {
				proofs = append(proofs, object{"index": i, "leaf": all[i], "hashes": all[:size].Inclusion(i).Hashes, "old": all[:i].Tree().Root})
			}
		}
		trees = append(trees, object{"size": size, "root": all[:size].Tree().Root, "proofs": proofs})
	}
	jstest.Run(t, "trees.test.js", object{"levels": levels, "trees": trees})
}

// zipOf has empty entries after the files, up to count. Go writes zip64's end records from 65,535 on.
func zipOf(content files, method uint16, comment string, count int) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(content)) {
		errtest.Must(errtest.Must(archive.CreateHeader(&zip.FileHeader{Name: name, Method: method, Modified: time.Unix(1e9, 0)})).Write(content[name]))
	}
	for i := len(content); i < count; i++ {
		errtest.Must(archive.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i)}))
	}
	_, _ = archive.SetComment(comment), archive.Close() // a buffer takes all
	return out.Bytes()
}

// asZip64 moves a small zip's sizes and offsets to where zip64 has them, as Go's writer does only past 4 GiB.
func asZip64(t *testing.T, small []byte) []byte {
	le, end := binary.LittleEndian, small[len(small)-22:]
	count, start := uint64(le.Uint16(end[10:])), int(le.Uint32(end[16:]))
	out := slices.Clone(small[:start])
	for at := start; at < len(small)-len(end); {
		entry := slices.Clone(small[at : at+46+int(le.Uint16(small[at+28:])+le.Uint16(small[at+30:]))])
		at += len(entry)
		le.PutUint16(entry[30:], le.Uint16(entry[30:])+28)
		entry = append(entry, 1, 0, 24, 0)
		for _, field := range []int{24, 20, 42} {
			entry = le.AppendUint64(entry, uint64(le.Uint32(entry[field:])))
			le.PutUint32(entry[field:], 1<<32-1)
		}
		out = append(out, entry...)
	}
	listed := uint64(len(out))
	for _, field := range []any{
		[]byte("PK\x06\x06"), uint64(44), []uint16{45, 45}, []uint64{0, count, count, listed - uint64(start), uint64(start)},
		[]byte("PK\x06\x07"), uint32(0), listed, uint32(1),
		[]byte("PK\x05\x06"), uint32(0), []int32{-1, -1, -1}, uint16(0),
	} {
		out = errtest.Must(binary.Append(out, le, field))
	}
	packtest.Unpack(t, out) // so Go's reader takes it
	return out
}

func TestSpoiltInputGivesOnlyThePackagesErrors(t *testing.T) {
	jstest.Node(t)
	t.Parallel()
	dir, key, logKey := t.TempDir(), chaintest.NewKey(), checkpoint.GenerateKey()
	// A log of up to 4,096 leaves is always packed whole.
	log := (&stage{t: t, now: time.Now()}).start(order{Key: string(errtest.Must(logKey.PEM())), ID: "example.com/log", Witnesses: 1, KeepLeaves: true, Planted: naivetree.Range(0, 4200)})
	chain := chaintest.JSONL(chaintest.New("demo", key).Add(2).Close("complete").Receipts...)
	chaintest.Write(t, dir, "chain.jsonl", chain)
	chaintest.Write(t, dir, "trust", []byte(log.trust))
	common := []string{"chain.jsonl", "--trust", "trust", "--issuer-key", key.Write(t, dir, "issuer.pub")}
	run(t, dir, nil, "logctl", append([]string{"submit"}, common...)...)
	if err := log.awaitCopies(t.Context()); err != nil {
		t.Fatal(err)
	}
	packs := files{}
	for name, flag := range map[string]string{"small": "--scan=false", "whole": "--scan"} {
		run(t, dir, nil, "logctl", append([]string{"pack", "--out", name, "--complete=issuer", flag}, common...)...)
		packs[name] = errtest.Must(os.ReadFile(filepath.Join(dir, name)))
	}
	if !bytes.Contains(packs["small"], []byte("lookups.jsonl")) {
		t.Fatal("the small pack has the whole tree")
	}

	receipts := soundFiles()
	receipts["rotated"] = chaintest.JSONL(chaintest.New("rotated", key).Add(1).Rotate(chaintest.NewKey()).Add(1).Receipts...)
	zipped := files{"dir/é.txt": bytes.Repeat([]byte("squeeze "), 40), "empty": {}, "one": {1}}
	deflated := zipOf(zipped, zip.Deflate, "", 0)
	jstest.Run(t, "fuzz.test.js", object{
		"vectors": formatVectors(), "receipts": receipts, "awkward": awkward, "packs": packs, "trust": log.trust, "now": time.Now().UnixMilli(),
		"logKey": logKey.Public().VerifierKey(log.LogID), "issuerKeys": []string{string(key.Public().PEM()), string(example("issuer.pub"))},
		"zipped": zipped, "crowdedZip": zipOf(zipped, zip.Deflate, "", 1<<16),
		"zips": files{"stored": zipOf(zipped, zip.Store, "a comment", 0), "deflated": deflated, "zip64": asZip64(t, deflated)},
	})
}
