package verify

import (
	"fmt"

	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/receipt"
)

const ownFirstLine = "put a line of its own, such as one with its name and date, at the top of this one, and submit it"

func (it *item) isLines() bool { return it.Format == receipt.JSONLines }

// at names a position of a chain. A line goes by its number in the file, which counts blank lines.
func (it *item) at(position uint64) string {
	if it.isLines() {
		return fmt.Sprintf("line %d", it.Lines.Number(position))
	}
	return fmt.Sprintf("sequence %d", position)
}

// chainChecks returns the names of the checks of its slots and of its end.
func (it *item) chainChecks() (slots, whole string) {
	if it.isLines() {
		return checkLineSlots, checkFileWhole
	}
	return checkSlots, checkWhole
}

// checkLines is [findings.checkChain] for a file's lines. No key vouches for one that is not logged, so that fails.
func (f *findings) checkLines(t *trusted, q *question, tree *treeView) bool {
	it := &f.item
	if q.allowsPart() {
		leaf, missing := it.missing()
		if missing {
			f.fail(checkHeld, "the log does not hold %s: %s", it.at(leaf.Position), whyNotHeld(tree))
		}
		return !missing
	}
	if !f.checkLinesSlotted(tree) {
		return false
	}
	if tree.unscanned != nil {
		f.leaveUnchecked(checkLineSlots, "%w", tree.unscanned)
	} else {
		f.pass(checkLineSlots, "")
	}
	if uint64(len(it.places)) == it.Lines.Count {
		asOf, stale := absenceAsOf(t, q, tree)
		f.checkWhole(t, q, tree, asOf, stale)
	}
	return f.Err == nil
}

// checkLinesSlotted reports whether each line is in its slot, but for a last one that may be half written.
func (f *findings) checkLinesSlotted(tree *treeView) bool {
	it, lines := &f.item, f.item.Lines
	var position uint64
	for position < lines.Count && it.places[position].slotted {
		position++
	}
	if position++; position > lines.Count {
		return true
	}
	late := ""
	if it.form.tooLate {
		late = ". It was logged whole too, but only after those lines, so that does not count"
	}
	switch line := it.at(position); {
	case tree.slots[lines.Slot(position)].holdsAnother(lines.Hash(position)):
		f.fail(checkLineSlots, "%s is not the line that the log holds at that place%s. Either a line was edited, dropped, inserted or moved, "+
			"or two files have the same first line: then "+ownFirstLine+". If these are meant to be only some of its lines, %w", line, late, remedy.AskSlice)
	case position == 1 && it.form.borrowed > 0:
		f.fail(checkLineSlots, "the log holds no file that starts with %s, although it holds lines of this one%s. Either the first line was edited or dropped, "+
			"or this is a new file: then %w. If these are meant to be only some of a file's lines, %w", line, late, remedy.Submit, remedy.AskSlice)
	case position == 1:
		f.fail(checkHeld, "the log holds no file that starts with %s: %s", line, whyNotHeld(tree))
	case position > lines.Finished:
		f.leaveUnchecked(checkLineSlots, "%s is not logged, and may be half written: it has no line end, and is not JSON", line)
		it.places = it.places[:position-1]
		return true
	case tree.presence == copied:
		f.fail(checkLineSlots, "this copy of the log shows the file to end before %s%s. Either lines were added to the file and not logged, "+
			"or they were logged after the copy was made", line, late)
	default:
		f.fail(checkLineSlots, "the log shows the file to end before %s%s. Either lines were added to this copy, or the file has grown: then %w", line, late, remedy.Submit)
	}
	return false
}

// checkOrigin says what the log's order shows of a plain file that is logged. A copy without its first line has
// slots of its own, and gives itself away only by lines that were logged before it. But honest files share lines too.
func (f *findings) checkOrigin(q *question) {
	form := f.item.form
	switch {
	case f.item.ByLines() && f.item.Lines.Count == 0:
		f.leaveUnchecked(checkFileWhole, "it has no lines, so nothing shows which file it is a copy of, or that it was not emptied")
	case form.caveat != nil:
		f.remark("%w", form.caveat)
	case q.allowsPart() && f.item.isLines():
		f.remark("each line was looked for by itself: not their order, nor whether the file is whole")
	case q.allowsPart() || f.failed():
	case form.extract:
		f.leaveUnchecked(checkFileWhole, "from %s on, it has lines that were logged before it, in the same order. Either it is a copy of another file "+
			"without that one's start, or it truly repeats them: then "+ownFirstLine+". To ask only whether its lines are logged, %w", f.item.at(1), remedy.AskSlice)
	case form.borrowed > 0:
		f.remark("some of its lines were logged before it. Either files share lines, or this is a copy of another with a different first line")
	}
}
