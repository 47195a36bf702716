package boltfile

import (
	"bytes"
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
