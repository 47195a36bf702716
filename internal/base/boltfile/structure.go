package boltfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"os"
	"slices"
)

// leavesRead is how many leaf pages of each bucket are read at a start, so that
// a large file opens quickly. They are the last ones, where writes go.
const leavesRead = 512

type pageUse uint8

const (
	unclaimed pageUse = iota
	claimed
	unreadLeaf // claimed, but its overflow pages are not
)

// walk finds the damage that no checksum on a value shows and that bbolt does
// not survive: a loop of pages overflows the stack, a wrong length exhausts
// memory, a wrong count hides keys, and a page in use that is listed as free is
// overwritten by the next commit.
type walk struct {
	pageReader
	uses       []pageUse
	leavesRead int
}

// bucketWalk is the walk's progress in one bucket.
type bucketWalk struct {
	isRoot     bool // its values are the other buckets
	leavesLeft int
}

func checkStructure(pages pageReader, leavesRead int) error {
	meta, err := pages.newestMeta()
	if err != nil {
		return err
	}
	info, err := pages.file.Stat()
	if err != nil {
		return err
	}
	count := meta.u64(metaPageCount)
	if uint64(info.Size())/pages.size < count {
		return damage("the file was cut to %d of its %d bytes", info.Size(), count*pages.size)
	}
	w := walk{pages, make([]pageUse, count), leavesRead}
	if _, err := w.node(meta.u64(metaRoot), nil, &bucketWalk{isRoot: true}); err != nil {
		return err
	}
	return w.freelist(meta.u64(metaFreelist))
}

func (w *walk) claim(id uint64, use pageUse) error {
	if id < 2 || id >= uint64(len(w.uses)) || w.uses[id] != unclaimed {
		return damage("page %d is out of range or used twice", id)
	}
	w.uses[id] = use
	return nil
}

// load claims and reads a page with its overflow pages.
func (w *walk) load(id uint64) (page, error) {
	if err := w.claim(id, claimed); err != nil {
		return nil, err
	}
	p, err := w.read(id, w.size)
	if err != nil {
		return nil, err
	}
	if p.u64(0) != id {
		return nil, damage("page %d has been overwritten", id)
	}
	overflow := p.u32(pageOverflow)
	for i := range overflow {
		if err := w.claim(id+1+i, claimed); err != nil {
			return nil, err
		}
	}
	if overflow == 0 {
		return p, nil
	}
	return w.read(id, (1+overflow)*w.size)
}

// node checks the tree under a page, whose first key its parent gives.
func (w *walk) node(id uint64, firstKey page, b *bucketWalk) (isLeaf bool, err error) {
	p, err := w.load(id)
	if err != nil {
		return false, err
	}
	elements, _, ok := p.elements()
	if !ok || len(elements) == 0 || firstKey != nil && !bytes.Equal(firstKey, elements[0].key) {
		return false, damage("page %d is malformed", id)
	}
	if p.u16(pageFlags) == leafPage {
		b.leavesLeft--
		return true, w.values(elements, b.isRoot)
	}
	var aboveLeaves bool
	for _, e := range slices.Backward(elements) {
		if aboveLeaves && b.leavesLeft <= 0 && !b.isRoot {
			err = w.claim(e.child, unreadLeaf)
		} else {
			aboveLeaves, err = w.node(e.child, e.key, b)
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

func (w *walk) values(elements []element, areBuckets bool) error {
	for _, e := range elements {
		if isBucket := e.flags&bucketFlag != 0; isBucket != areBuckets {
			return damage("the entry %.40q is of the wrong kind", e.key)
		}
		if !areBuckets {
			continue
		}
		if err := w.bucket(e.key, e.value); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) bucket(name, value page) error {
	if len(value) < bucketHeader || value.u64(8) != uint64(checksum(name, nil)) {
		return damage("the bucket name %.40q fails its checksum", name)
	}
	root, inline := value.u64(0), value[bucketHeader:]
	if root != 0 && len(inline) == 0 {
		_, err := w.node(root, nil, &bucketWalk{leavesLeft: w.leavesRead})
		return err
	}
	elements, end, ok := inline.elements()
	if root != 0 || !ok || end != uint64(len(inline)) || inline.u16(pageFlags) != leafPage {
		return damage("the bucket %.40q is malformed", name)
	}
	return w.values(elements, false)
}

func (w *walk) freelist(id uint64) error {
	p, err := w.load(id)
	if err != nil {
		return err
	}
	count, ids := p.u16(pageCount), p[pageHeader:]
	if count == 0xFFFF { // the true count comes first
		count, ids = ids.u64(0), ids[8:]
	}
	if p.u16(pageFlags) != freelistPage || count > uint64(len(ids)/8) {
		return damage("the list of free pages is malformed")
	}
	for i := range count {
		if err := w.claimFree(ids.u64(8 * i)); err != nil {
			return err
		}
	}
	return nil
}

// claimFree also reads the leaf before a free page, which might extend over it.
func (w *walk) claimFree(id uint64) error {
	if err := w.claim(id, claimed); err != nil {
		return err
	}
	before := id - 1
	for before > 0 && w.uses[before] == unclaimed {
		before--
	}
	if w.uses[before] != unreadLeaf {
		return nil
	}
	w.uses[before] = unclaimed
	_, err := w.load(before)
	return err
}

// The layout of bbolt's file format, version 2, which is in native byte order.
const (
	pageFlags    = 8
	pageCount    = 10
	pageOverflow = 12
	pageHeader   = 16

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10

	elementBytes = 16
	bucketFlag   = 0x01
	bucketHeader = 16 // the root page, or 0 when that follows inline; then a sequence number

	metaRoot      = 32
	metaFreelist  = 48
	metaPageCount = 56
	metaTxID      = 64
	metaChecksum  = 72
	metaEnd       = 80
)

// page is the bytes of a page and its overflow pages, or of a part of them.
type page []byte

func (p page) u16(at uint64) uint64 { return uint64(binary.NativeEndian.Uint16(p[at:])) }
func (p page) u32(at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(p[at:])) }
func (p page) u64(at uint64) uint64 { return binary.NativeEndian.Uint64(p[at:]) }

// element is one entry of a branch, which has a child, or of a leaf.
type element struct {
	key, value   page
	child, flags uint64
}

// elements decodes a branch or a leaf, and says where its data ends. bbolt
// leaves no gaps, so a wrong count, position or length shows as one.
func (p page) elements() (all []element, end uint64, ok bool) {
	if len(p) < pageHeader {
		return nil, 0, false
	}
	kind, count := p.u16(pageFlags), p.u16(pageCount)
	end = pageHeader + count*elementBytes
	if kind != branchPage && kind != leafPage || end > uint64(len(p)) {
		return nil, 0, false
	}
	all = make([]element, count)
	for i := range all {
		at, e := pageHeader+uint64(i)*elementBytes, &all[i]
		var offset, keyBytes, valueBytes uint64
		if kind == branchPage {
			offset, keyBytes, e.child = p.u32(at), p.u32(at+4), p.u64(at+8)
		} else {
			e.flags, offset, keyBytes, valueBytes = p.u32(at), p.u32(at+4), p.u32(at+8), p.u32(at+12)
		}
		if at+offset != end || end+keyBytes+valueBytes > uint64(len(p)) {
			return nil, 0, false
		}
		e.key, e.value = p[end:][:keyBytes], p[end+keyBytes:][:valueBytes]
		end += keyBytes + valueBytes
	}
	return all, end, true
}

// pageReader reads pages with system calls, which fail where a mapping would fault.
type pageReader struct {
	file *os.File
	size uint64 // of one page
}

func (r pageReader) read(id, length uint64) (page, error) {
	p := make(page, length)
	_, err := r.file.ReadAt(p, int64(id*r.size))
	if errors.Is(err, io.EOF) {
		return nil, damage("the file ends before page %d", id)
	}
	return p, err
}

func (r pageReader) meta(id uint64) (page, error) {
	p, err := r.read(id, metaEnd)
	if err != nil {
		return nil, err
	}
	sum := fnv.New64a()
	sum.Write(p[pageHeader:metaChecksum])
	if sum.Sum64() != p.u64(metaChecksum) {
		return nil, damage("meta page %d fails its checksum, so the last commit may be missing", id)
	}
	return p, nil
}

// newestMeta requires both meta pages to be sound. A meta page's fields lie
// within one sector, so a bad one is damage and not a torn write, and it may
// have held an acknowledged commit.
func (r pageReader) newestMeta() (page, error) {
	var newest page
	for id := range uint64(2) {
		p, err := r.meta(id)
		if err != nil {
			return nil, err
		}
		if newest == nil || p.u64(metaTxID) > newest.u64(metaTxID) {
			newest = p
		}
	}
	return newest, nil
}

// checkEitherMeta is for a file in use, where a commit may be writing one of the two.
func (r pageReader) checkEitherMeta() error {
	if _, err := r.meta(1); err == nil {
		return nil
	}
	if _, err := r.meta(0); err != nil {
		return err
	}
	_, err := r.read(1, metaEnd)
	return err
}
