package pack

import (
	"archive/zip"
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

var errLater = errors.New("verify it with a newer release")

// Archive is a pack that is whole and within the limits. Nothing in it is verified.
type Archive struct {
	Log Log
	// Heads are the cosigned checkpoints and the kept heads, unopened.
	Heads []checkpoint.SignedHead
	Files []File
	// Excerpt is nil if the pack has the whole tree.
	Excerpt *Excerpt

	entries []*zip.File
	content io.ReaderAt
	file    *os.File
	levels  [levels]io.SectionReader
}

// File is one of the files that were packed.
type File struct {
	Name string
	Size int64

	entry *zip.File
}

// Open streams the file.
func (f File) Open() (io.ReadCloser, error) {
	entry, err := f.entry.Open()
	if err != nil {
		return nil, err
	}
	content := bufio.NewReader(entry)
	if start, _ := content.Peek(len(DatabaseStart)); string(start) == DatabaseStart { // reading reports an error
		return nil, errors.Join(errors.New("it is a SQLite database, which a pack may not hold"), entry.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{content, entry}, nil
}

// Open reads the pack at path. Close it when done.
func Open(path string) (*Archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var a *Archive
	info, err := file.Stat()
	if err == nil {
		a, err = readArchive(file, info.Size())
	}
	if err != nil {
		_ = file.Close() // it was only read
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	a.file = file
	return a, nil
}

// Close ends the reading of files and tiles.
func (a *Archive) Close() error { return a.file.Close() }

func readArchive(content io.ReaderAt, size int64) (*Archive, error) {
	a := &Archive{content: content}
	switch err := a.read(size); {
	case err == nil:
		return a, nil
	case errors.Is(err, errLater):
		return nil, err
	default:
		return nil, fmt.Errorf("the pack is damaged or was altered: %w. Ask for it again", err)
	}
}

func (a *Archive) read(size int64) error {
	metered := &meteredReader{ReaderAt: a.content, left: maxDirectoryBytes + 1<<20, metering: true}
	archive, err := zip.NewReader(metered, size)
	if metered.metering = false; errors.Is(err, zip.ErrFormat) {
		return errors.New("its list of entries is missing or broken, as when a file is cut short")
	}
	if err != nil {
		return err
	}
	a.entries = archive.File
	if err := a.readVersion(archive.File); err != nil {
		return err
	}
	if err := checkSizes(archive.File, uint64(size)); err != nil {
		return err
	}
	if err := checkSeal(a.content, size); err != nil {
		return err
	}
	seen := map[string]bool{manifestName: true}
	for _, entry := range archive.File[1:] {
		if seen[entry.Name] {
			return fmt.Errorf("it has two entries named %.200q", entry.Name)
		}
		seen[entry.Name] = true
		if err := a.take(entry); err != nil {
			return err
		}
	}
	for _, name := range []string{logName, headsName} {
		if !seen[name] {
			return fmt.Errorf("it lacks %s", name)
		}
	}
	return nil
}

func (a *Archive) readVersion(entries []*zip.File) error {
	if len(entries) == 0 || entries[0].Name != manifestName {
		return fmt.Errorf("it does not start with %s", manifestName)
	}
	var m manifest
	switch err := readJSON(entries[0], &m); {
	case err != nil:
		return err
	case m.Version > smallVersion:
		return fmt.Errorf("this is a pack of version %d, and this release reads up to version %d: %w", m.Version, smallVersion, errLater)
	case m.Version == smallVersion:
		a.Excerpt = &Excerpt{Room: MaxExcerptBytes}
	case m.Version != wholeVersion:
		return fmt.Errorf("%s names no version", manifestName)
	}
	return nil
}

// checkSizes goes by what the entries state, to which the zip reader holds them.
func checkSizes(entries []*zip.File, size uint64) error {
	unpacked := uint64(maxUnpackedBytes)
	for _, entry := range entries {
		if entry.UncompressedSize64 > unpacked {
			return errTooLarge
		}
		if entry.CompressedSize64 > size {
			return errors.New("its entries are larger than the file")
		}
		unpacked, size = unpacked-entry.UncompressedSize64, size-entry.CompressedSize64
	}
	return nil
}

func checkSeal(content io.ReaderAt, size int64) error {
	stated, found := readSeal(content, size)
	if !found {
		return errors.New("it does not end with its checksum")
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(content, 0, size-digestSize)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != stated {
		return errors.New("it does not match its checksum")
	}
	return nil
}

func (a *Archive) take(entry *zip.File) error {
	if name, isFile := strings.CutPrefix(entry.Name, filesPrefix); isFile && validName(name) && entry.Mode().IsRegular() {
		if a.Files = append(a.Files, File{name, int64(entry.UncompressedSize64), entry}); len(a.Files) > maxFiles {
			return errTooMany
		}
		return nil
	}
	switch entry.Name {
	case logName:
		return readJSON(entry, &a.Log)
	case headsName:
		return a.takeHeads(entry)
	}
	if a.Excerpt != nil && (entry.Name == spansName || entry.Name == lookupsName) {
		if err := a.Excerpt.take(entry); err != nil {
			return fmt.Errorf("%s: %w", entry.Name, err)
		}
		return nil
	}
	for level := range levels {
		if entry.Name == levelName(level) && a.Excerpt == nil {
			return a.takeLevel(level, entry)
		}
	}
	if len(entry.Name) > len(filesPrefix)+maxNameBytes {
		return fmt.Errorf("it has an entry that no pack may have, since a name has at most %d bytes: %.200q", maxNameBytes, entry.Name)
	}
	return fmt.Errorf("it has an entry that no pack may have, %.200q", entry.Name)
}

func readJSON[Record manifest | Log](entry *zip.File, into *Record) error {
	if entry.UncompressedSize64 > maxRecordBytes {
		return fmt.Errorf("%s is larger than %d MiB", entry.Name, maxRecordBytes>>20)
	}
	content, err := entry.Open()
	if err != nil {
		return fmt.Errorf("%s: %w", entry.Name, err)
	}
	defer content.Close()
	text, err := io.ReadAll(content)
	if err = cmp.Or(err, json.Unmarshal(text, into)); err != nil {
		return fmt.Errorf("%s: %w", entry.Name, err)
	}
	return nil
}

func (a *Archive) takeHeads(entry *zip.File) error {
	if entry.UncompressedSize64 > maxHeadsBytes {
		return errHeads
	}
	content, err := entry.Open()
	if err != nil {
		return fmt.Errorf("%s: %w", headsName, err)
	}
	defer content.Close()
	lines := bufio.NewScanner(content)
	lines.Buffer(nil, maxRecordBytes)
	for err == nil && lines.Scan() {
		err = a.takeHead(lines.Bytes())
	}
	if err = cmp.Or(err, lines.Err()); errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("it is longer than %d MiB", maxRecordBytes>>20)
	}
	if err != nil {
		return fmt.Errorf("%s, line %d: %w", headsName, len(a.Heads)+1, err)
	}
	return nil
}

func (a *Archive) takeHead(line []byte) error {
	var head wire.Head
	switch err := json.Unmarshal(line, &head); {
	case err != nil:
		return err
	case len(a.Heads) == maxHeads:
		return errHeads
	case len(head.TreeHead.Signatures) > maxHeadSignatures:
		return fmt.Errorf("a tree head has at most %d signatures", maxHeadSignatures)
	}
	head.TreeHead.Signatures = slices.Clone(head.TreeHead.Signatures) // a repeated member leaves spare room
	a.Heads = append(a.Heads, head.Signed())
	return nil
}

// meteredReader bounds a zip's directory, all of which the zip reader holds in memory.
type meteredReader struct {
	io.ReaderAt
	left     int
	metering bool
}

func (m *meteredReader) ReadAt(data []byte, offset int64) (int, error) {
	if m.metering {
		if m.left -= len(data); m.left < 0 {
			return 0, errTooMany
		}
	}
	return m.ReaderAt.ReadAt(data, offset)
}
