// Package unsigned finds what a reader of a file would see, but no signature or
// leaf covers. What contradicts the covered content fails, and the rest is named.
package unsigned

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// CheckName names the check that [Findings.AddTo] adds.
const CheckName = "content is covered"

// maxNamed bounds the places that a message lists.
const maxNamed = 5

// Findings are those of one file. A place in it is a dotted path, and "" is its root.
type Findings struct {
	failure error
	named   []string
	more    int
}

// Clone returns a copy that can be added to.
func (f *Findings) Clone() *Findings {
	return &Findings{failure: f.failure, named: slices.Clone(f.named), more: f.more}
}

// Fail records a failure, unless there is one already.
func (f *Findings) Fail(message string, args ...any) {
	if f.failure == nil {
		f.failure = fmt.Errorf(message, args...)
	}
}

// Name records a place that nothing covers.
func (f *Findings) Name(place string) {
	switch place = format.Excerpt(place); {
	case slices.Contains(f.named, place):
	case len(f.named) < maxNamed:
		f.named = append(f.named, place)
	default:
		f.more++
	}
}

// Only names an object's members other than the defined ones. It fails for [Findings.Twins].
func (f *Findings) Only(place string, object jsjson.Value, defined ...string) {
	if object.HasOnly(defined...) {
		return
	}
	f.Twins(place, object)
	for _, m := range object.Members() {
		if !slices.Contains(defined, m.Name) {
			f.Name(Join(place, m.Name))
		}
	}
}

// Twins fails if two of an object's names differ only in case.
func (f *Findings) Twins(place string, object jsjson.Value) {
	if first, second, found := object.Twins(); found {
		f.Fail("%s and %s differ only in case, so other tools may show one for the other",
			format.Excerpt(Join(place, first)), format.Excerpt(Join(place, second)))
	}
}

// Copy fails if what is shown at a place contradicts the signed value that it seems to repeat.
func (f *Findings) Copy(place string, shown, signed jsjson.Value) {
	switch {
	case !signed.Exists() || shown.IsObject() != signed.IsObject() || shown.IsArray() != signed.IsArray():
	case shown.IsObject():
		for _, m := range shown.Members() {
			f.Copy(Join(place, m.Name), m.Value, signed.Get(m.Name))
		}
	case !shown.Equal(signed):
		f.Fail("%s shows %s, but what was signed is %s", format.Excerpt(place), format.Excerpt(shown.String()), format.Excerpt(signed.String()))
	}
}

// Digits names the first number in v that has another value once it is spelled as it is hashed.
func (f *Findings) Digits(place string, v jsjson.Value, hashedAs func(number jsjson.Value) string) {
	number, path := v.FirstRounded(hashedAs)
	if !number.Exists() {
		return
	}
	for _, name := range path {
		place = Join(place, name)
	}
	f.Name(fmt.Sprintf("the digits of %s, which is hashed as %s", place, hashedAs(number)))
}

// AddTo adds the check to a report, unless there is nothing to tell.
func (f *Findings) AddTo(report *format.Report) {
	switch list := strings.Join(f.named, "; "); {
	case f.failure != nil:
		report.Add(CheckName, f.failure)
	case f.more > 0:
		report.Add(CheckName, format.Unchecked(fmt.Sprintf("no signature covers %s; and %d more", list, f.more)))
	case list != "":
		report.Add(CheckName, format.Unchecked("no signature covers "+list))
	}
}

// Join returns the place of a member. A place that no message could show whole grows no longer.
func Join(place, name string) string {
	const longest = 256
	switch {
	case place == "":
		return cmp.Or(name, `""`)
	case len(place) > longest:
		return place
	}
	return place + "." + name
}
