package jsjson

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Nulls yields the path of each member that is null, at any depth. A path is valid
// until the next is yielded.
func (v Value) Nulls() iter.Seq[[]string] {
	return v.paths(func(parent kind, child *Value) bool { return parent == object && child.kind == null })
}

// Rounded is [Value.Nulls] for the numbers to which a canonical form gives another
// value, since they have more digits than a double keeps.
func (v Value) Rounded() iter.Seq[[]string] {
	return v.paths(func(_ kind, child *Value) bool { return child.changesAs(Value.String) })
}

// FirstRounded returns the first number in v, or v itself, that has another value once it is
// spelled so, and its path. It is undefined if there is none.
func (v Value) FirstRounded(spelled func(number Value) string) (found Value, path []string) {
	if v.changesAs(spelled) {
		return v, nil
	}
	for path := range v.paths(func(_ kind, child *Value) bool { found = *child; return child.changesAs(spelled) }) {
		return found, path
	}
	return Value{}, nil
}

// IsUnicode reports that no string or name in v has a lone surrogate, for which RFC 8785 has no form.
func (v Value) IsUnicode() bool {
	return utf8.ValidString(v.text) &&
		!slices.ContainsFunc(v.children, func(m Member) bool { return !utf8.ValidString(m.Name) || !m.Value.IsUnicode() })
}

// changesAs reports a number that has another value once it is spelled so. An infinity is spelled as no number, and so does.
func (v *Value) changesAs(spelled func(number Value) string) bool {
	return v.kind == number && !isShortInteger(v.text) && v.Exact() != Value{kind: number, text: spelled(*v)}.Exact()
}

func (v Value) paths(fits func(parent kind, child *Value) bool) iter.Seq[[]string] {
	return func(yield func([]string) bool) { v.visit(make([]string, 0, 8), fits, yield) }
}

func (v *Value) visit(path []string, fits func(kind, *Value) bool, yield func([]string) bool) bool {
	for i := range v.children {
		name, child := v.children[i].Name, &v.children[i].Value
		found := fits(v.kind, child)
		if !found && len(child.children) == 0 {
			continue
		}
		if v.kind == array {
			name = strconv.Itoa(i)
		}
		path = append(path, name)
		if found && !yield(path) || !child.visit(path, fits, yield) {
			return false
		}
		path = path[:len(path)-1]
	}
	return true
}

// WithoutNulls returns v less the members that are null, at any depth, but for the one at the path keep.
func (v Value) WithoutNulls(keep ...string) Value {
	children := make([]Member, 0, len(v.children))
	for _, m := range v.children {
		var below []string
		onPath := v.kind == object && len(keep) > 0 && m.Name == keep[0]
		if onPath {
			below = keep[1:]
		}
		if m.Value.kind != null || v.kind == array || onPath && len(below) == 0 {
			children = append(children, Member{m.Name, m.Value.WithoutNulls(below...)})
		}
	}
	v.children = children
	return v
}

// Exact gives one spelling to each decimal value: 1.50 and 0.15E1 are 15e-1.
func (v Value) Exact() string {
	mantissa, power, hasPower := strings.Cut(strings.ToLower(v.Numeral()), "e")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if hasPower && err != nil {
		return v.Numeral()
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	exponent += int64(len(digits) - len(significant) - len(fraction))
	return mantissa[:len(mantissa)-len(unsigned)] + significant + "e" + strconv.FormatInt(exponent, 10)
}

// Twins returns two of an object's names that differ only in case, which some decoders take for one.
func (v Value) Twins() (first, second string, found bool) {
	if !slices.ContainsFunc(v.children, func(m Member) bool { return strings.ContainsFunc(m.Name, foldsToAnother) }) {
		return "", "", false
	}
	seen := make(map[string]string, v.Len())
	for _, m := range v.Members() {
		folded := strings.ToLower(strings.ToUpper(m.Name))
		if first, found = seen[folded]; found {
			return first, m.Name, true
		}
		seen[folded] = m.Name
	}
	return "", "", false
}

func foldsToAnother(r rune) bool { return r >= utf8.RuneSelf || unicode.IsUpper(r) }
