package verify

import (
	"fmt"

	"github.com/receiptlog/receiptlog/internal/base/printable"
)

// PassedOver is something in a directory that was not verified. Its text comes from outside: escape it before showing it.
type PassedOver struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	// Doubt, if not empty, says why a reader could take it for a verified receipt.
	// The set is then [PartlyChecked] at best.
	Doubt string `json:"doubt,omitempty"`
}

// String gives the path and the causes, safe to print.
func (p PassedOver) String() string {
	return printable.Line(fmt.Sprintf("%s  (%s)", p.Path, p.causes()))
}

func (p PassedOver) causes() string {
	if p.Doubt == "" {
		return p.Reason
	}
	return p.Reason + ", but " + p.Doubt
}

// doubtful counts what was passed over although it could be taken for a receipt.
func (s Summary) doubtful() (count int) {
	for _, passed := range s.PassedOver {
		if passed.Doubt != "" {
			count++
		}
	}
	return count
}
