package mirror

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// A trail's file is the header, and then a record for each entry that was reported.
const (
	trailSuffix = ".trail"
	trailHeader = "receiptlog reported entries v1\n"
	// A record is the entry's marker, its leaf, the leaf's index, and their checksum.
	hashBytes   = len(checkpoint.Hash{})
	recordBytes = 2*hashBytes + 8 + crc32.Size
)

// Trail is a watched trail.
type Trail struct {
	// Entries are in the log's order. The first Reported of them are in its file.
	Entries  []checkpoint.TrailEntry
	Reported int
	path     string
}

func readTrail(path string) (*Trail, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	entries := parseEntries(data)
	return &Trail{Entries: entries, Reported: len(entries), path: path}, nil
}

// parseEntries stops at the first record that is torn or damaged.
func parseEntries(data []byte) (entries []checkpoint.TrailEntry) {
	records, known := bytes.CutPrefix(data, []byte(trailHeader))
	if !known {
		return nil
	}
	for record := range slices.Chunk(records, recordBytes) {
		fields, sound := cutChecksum(record)
		if !sound || len(record) < recordBytes {
			break
		}
		marker, _ := checkpoint.ParseMarker(checkpoint.Hash(fields))
		entries = append(entries, checkpoint.TrailEntry{Marker: marker, Leaf: checkpoint.Hash(fields[hashBytes:]), Index: binary.BigEndian.Uint64(fields[2*hashBytes:])})
	}
	return entries
}

func encodeEntries(entries []checkpoint.TrailEntry) (records []byte) {
	for _, entry := range entries {
		marker := entry.Hash()
		records = append(records, withChecksum(binary.BigEndian.AppendUint64(slices.Concat(marker[:], entry.Leaf[:]), entry.Index))...)
	}
	return records
}

// last returns the zero entry if there is none.
func (t *Trail) last() checkpoint.TrailEntry {
	if len(t.Entries) == 0 {
		return checkpoint.TrailEntry{}
	}
	return t.Entries[len(t.Entries)-1]
}

// MarkReported durably records that all Entries have been reported. It needs no
// lock, since two monitors of one log write the same bytes to the same places.
func (t *Trail) MarkReported() error {
	if t.Reported == len(t.Entries) {
		return nil
	}
	file, err := os.OpenFile(t.path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, headerErr := file.WriteAt([]byte(trailHeader), 0)
	_, err = file.WriteAt(encodeEntries(t.Entries[t.Reported:]), int64(len(trailHeader)+t.Reported*recordBytes))
	if err := errors.Join(headerErr, err, file.Sync(), file.Close(), disk.SyncDir(filepath.Dir(t.path))); err != nil {
		return err
	}
	t.Reported = len(t.Entries)
	return nil
}

func withChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func cutChecksum(summed []byte) (data []byte, sound bool) {
	if len(summed) < crc32.Size {
		return nil, false
	}
	data = summed[:len(summed)-crc32.Size]
	return data, binary.BigEndian.Uint32(summed[len(data):]) == crc32.ChecksumIEEE(data)
}
