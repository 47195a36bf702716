package disk

import (
	"io/fs"
	"os"
)

// Unchanged reports that two looks found one file, with the same size and time. It is false if either is nil.
func Unchanged(a, b fs.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
