package boltfile

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"os"
)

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
