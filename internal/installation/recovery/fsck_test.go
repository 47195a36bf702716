package recovery

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// flip changes a bit wherever the bytes are in a file, pages that are no longer used included.
func flip(t *testing.T, path string, within []byte, at int, mask byte) {
	data, err := os.ReadFile(path)
	must(t, err)
	flipped := bytes.Clone(within)
	flipped[at] ^= mask
	if !bytes.Contains(data, within) {
		t.Fatalf("%s does not hold %q", path, within)
	}
	must(t, os.WriteFile(path, bytes.ReplaceAll(data, within, flipped), 0o600))
}

// rewrite changes the default log through its store, so that every checksum holds.
func rewrite(t *testing.T, data Location, edit func(*storage.Change)) {
	must(t, withDatabase(t.Context(), data, installation.Create, stopLogd, func(db *installation.Database) error {
		return db.With(tenant.Default, func(store storage.Store) error {
			return store.Update(t.Context(), func(_ context.Context, state *storage.State) (*storage.Change, error) {
				change := &storage.Change{State: *state}
				edit(change)
				return change, nil
			})
		})
	}))
}

func TestFsckNamesThePlaceAndChangesNothing(t *testing.T) {
	t.Parallel()
	sound := newInstallation(t, 600)
	wantSound(t, sound)
	flipHash := func(file string, hash checkpoint.Hash) func(*testing.T, Location) {
		return func(t *testing.T, s Location) { flip(t, filepath.Join(s.Dir, file), hash[:], 9, 1<<6) }
	}
	tile := func(level uint8, index uint64, hashes naivetree.Leaves) func(*testing.T, Location) {
		return func(t *testing.T, s Location) {
			rewrite(t, s, func(c *storage.Change) {
				c.Tiles = []storage.Tile{{ID: storage.TileID{Level: level, Index: index}, Hashes: hashes}}
			})
		}
	}
	past := func(key *checkpoint.PrivateKey, tree checkpoint.Tree, handOver bool) func(*testing.T, Location) {
		return func(t *testing.T, s Location) {
			head := checkpoint.Head{LogID: tenant.Default, Tree: tree}
			signed, err := key.Sign(head)
			must(t, err)
			records := tlog.PastRecords([]checkpoint.SignedHead{signed}, nil)
			if handOver {
				records = tlog.PastRecords(nil, []checkpoint.Handover{errtest.Must(key.HandOver(checkpoint.GenerateKey(), head))})
			}
			rewrite(t, s, func(c *storage.Change) { c.Records = records })
		}
	}
	remove := func(name string) func(*testing.T, Location) {
		return func(t *testing.T, s Location) { must(t, os.RemoveAll(filepath.Join(s.Dir, name))) }
	}
	for want, damage := range map[string]func(*testing.T, Location){
		"log.db, tile 1 of level 0 (leaves 256 to 511): one bit is flipped, bit 6 of byte 9 in the hash of leaf 260": flipHash("log.db", naivetree.Leaf(260)),
		"(leaves 512 to 599): one bit is flipped, bit 6 of byte 9 in the hash of leaf 515":                           flipHash("log.db", naivetree.Leaf(515)),
		"of level 1 (leaves 0 to 511): one bit is flipped, bit 6 of byte 9 in the hash of leaves 0 to 255":           flipHash("log.db", naivetree.Range(0, 256).Tree().Root),
		filepath.Join("acme", "log.db") + ", tile 0 of level 0 (leaves 0 to 2): one bit":                             flipHash("tenants/acme/log.db", naivetree.Leaf(-2)),

		"tile 0 of level 0 (leaves 0 to 255) does not match the signed tree":     tile(0, 0, naivetree.Range(1, 257)),
		"tile 0 of level 1 (leaves 0 to 511) is not what the tiles below it":     tile(1, 0, naivetree.Range(0, 2)),
		"the kept head of size 7 does not bear the log's signatures":             past(checkpoint.GenerateKey(), naivetree.Range(0, 7).Tree(), false),
		"the kept head of size 8 (size 8, root":                                  past(testKey, naivetree.Range(1, 9).Tree(), false),
		"the kept head of size 601 (size 601, root":                              past(testKey, naivetree.Range(0, 601).Tree(), false),
		"handover 0 does not lead to the log's next key":                         past(checkpoint.GenerateKey(), naivetree.Range(0, 7).Tree(), true),
		"handover 0 retired the key that signs the newest head":                  past(testKey, naivetree.Range(0, 600).Tree(), true),
		"acme: its store is missing or empty":                                    remove("tenants/acme/log.db"),
		"acme: it has signed heads, but its store is missing":                    remove("tenants/acme"),
		"the newest head: the log's data is damaged: the stored head does not b": func(t *testing.T, s Location) { rewrite(t, s, func(c *storage.Change) { c.State.Key[0] ^= 1 }) },
		"log.db, the newest head: the log's data is damaged: a checksum": func(t *testing.T, s Location) {
			flip(t, filepath.Join(s.Dir, "log.db"), []byte("keySince"), 0, 1)
		},
		`the records of kind "admin"`: func(t *testing.T, s Location) { flip(t, filepath.Join(s.Dir, "log.db"), []byte("tenant.add"), 0, 1) },
		"last-signed, which holds the last signed head, is damaged": func(t *testing.T, s Location) {
			flip(t, filepath.Join(s.Dir, "last-signed"), []byte("600\n"), 0, 1)
		},
		"was signed at size 601": func(t *testing.T, s Location) {
			later := copyLocation(t, s)
			must(t, appendTo(t, later, tenant.Default, naivetree.Range(600, 601)))
			must(t, os.Rename(filepath.Join(later.Dir, "last-signed"), filepath.Join(s.Dir, "last-signed")))
		},
	} {
		t.Run(want, func(t *testing.T) {
			data := copyLocation(t, sound)
			damage(t, data)
			before := contents(t, data.Dir)
			if got := faultsOf(t, data); !strings.Contains(got, want) || strings.Contains(got, "\n") {
				t.Errorf("got %q, want that one fault", got)
			}
			if !maps.Equal(before, contents(t, data.Dir)) {
				t.Error("a file was changed")
			}
		})
	}
}

func TestFsckCreatesNothingWhereThereIsNoLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent")} {
		wantError(t, Fsck(t.Context(), Location{Dir: path}, nil), "holds no log.db")
	}
	if len(contents(t, dir)) != 1 {
		t.Error("a file was made")
	}
}

func TestNoFlippedBitThatMattersIsCalledSound(t *testing.T) {
	t.Parallel()
	data := newLocation(t)
	must(t, appendTo(t, data, tenant.Default, naivetree.Range(0, 5)))
	path, stream := filepath.Join(data.Dir, "log.db"), streamOf(t, data)
	sound, err := os.ReadFile(path)
	must(t, err)
	random, found := rand.New(rand.NewPCG(1, 2)), 0
	for tries := 0; tries < 150; {
		// Most of the file is padding.
		at := random.IntN(len(sound) - 8)
		if bytes.Equal(sound[at:at+8], make([]byte, 8)) {
			continue
		}
		tries++
		flipped := bytes.Clone(sound)
		flipped[at] ^= 1 << random.IntN(8)
		must(t, os.WriteFile(path, flipped, 0o600))
		if faultsOf(t, data) != "" {
			found++
		} else if !bytes.Equal(streamOf(t, data), stream) {
			t.Errorf("a flip in byte %d changed the log, which is called sound", at)
		}
	}
	if found == 0 {
		t.Error("no flip hit a page in use")
	}
}
