package disk

import "errors"

// The faults of stored data on which callers branch, whichever database reports them.
var (
	ErrDamaged = errors.New("the log's data is damaged")
	ErrFull    = errors.New("the log's disk is full")
)
