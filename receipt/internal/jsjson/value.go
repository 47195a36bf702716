// Package jsjson reads and writes JSON as JavaScript does, which encoding/json
// cannot: names are case-sensitive, the last of a repeated name wins, numbers
// are doubles, and a lone surrogate survives.
//
// Strings are UTF-8, except that a lone surrogate is kept in its three-byte
// form (WTF-8). [WellFormed] replaces those.
package jsjson

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strconv"
)

type kind uint8

const (
	undefined kind = iota
	null
	boolean
	number
	str
	array
	object
)

// Value is a JSON value. The zero Value is JavaScript's undefined, which every
// accessor accepts, so a path into malformed input needs no guard at each step.
type Value struct {
	kind kind
	// position is this value's place among its object's members, as written.
	position uint32
	// text is a string's content, or any other scalar as written.
	text string
	// children are an array's elements, or an object's members by compareUTF16.
	children []Member
}

// Member is a name and its value.
type Member struct {
	Name  string
	Value Value
}

// String returns a string value.
func String(s string) Value { return Value{kind: str, text: s} }

// Bool returns true or false.
func Bool(b bool) Value { return Value{kind: boolean, text: strconv.FormatBool(b)} }

// Strings returns an array of strings.
func Strings(list []string) Value {
	elements := make([]Member, len(list))
	for i, s := range list {
		elements[i].Value = String(s)
	}
	return Value{kind: array, children: elements}
}

// Object returns an object. The last of a repeated name wins, and an undefined
// member is left out.
func Object(members ...Member) Value {
	members, _ = sortMembers(slices.Clone(members))
	return Value{kind: object, children: slices.DeleteFunc(members, func(m Member) bool { return !m.Value.Exists() })}
}

// sortMembers sorts members in place. A repeated name keeps its first position and
// its last value.
func sortMembers(members []Member) (distinct []Member, repeated bool) {
	for i := range members {
		members[i].Value.position = uint32(i)
	}
	slices.SortFunc(members, func(a, b Member) int {
		return cmp.Or(compareUTF16(a.Name, b.Name), byPosition(a, b))
	})
	distinct = members[:0]
	for _, m := range members {
		if last := len(distinct) - 1; last >= 0 && distinct[last].Name == m.Name {
			m.Value.position = distinct[last].Value.position
			distinct = distinct[:last]
		}
		distinct = append(distinct, m)
	}
	return distinct, len(distinct) < len(members)
}

// Exists reports that v is not undefined.
func (v Value) Exists() bool { return v.kind != undefined }

// IsNull reports that v is null.
func (v Value) IsNull() bool { return v.kind == null }

// IsSet reports that v is neither undefined nor null.
func (v Value) IsSet() bool { return v.kind != undefined && v.kind != null }

// IsTrue reports that v is the boolean true.
func (v Value) IsTrue() bool { return v.kind == boolean && v.text == "true" }

// IsFalse reports that v is the boolean false.
func (v Value) IsFalse() bool { return v.kind == boolean && v.text == "false" }

// IsNumber reports that v is a number.
func (v Value) IsNumber() bool { return v.kind == number }

// IsString reports that v is a string.
func (v Value) IsString() bool { return v.kind == str }

// IsArray reports that v is an array.
func (v Value) IsArray() bool { return v.kind == array }

// IsObject reports that v is an object.
func (v Value) IsObject() bool { return v.kind == object }

// Text returns a string's content, and "" for anything else.
func (v Value) Text() string {
	if v.kind != str {
		return ""
	}
	return v.text
}

// Numeral returns a number as it was written, with every digit, and "" for anything else.
func (v Value) Numeral() string {
	if v.kind != number {
		return ""
	}
	return v.text
}

// Int returns a number that is whole and within ±(2^53-1).
func (v Value) Int() (n int64, ok bool) {
	if v.kind != number {
		return 0, false
	}
	f := v.Float()
	if f != math.Trunc(f) || math.Abs(f) >= 1<<53 {
		return 0, false
	}
	return int64(f), true
}

// Float returns a number as a double, which may be infinite, and 0 for anything else.
func (v Value) Float() float64 {
	f, _ := strconv.ParseFloat(v.Numeral(), 64)
	return f
}

// Len counts an array's elements or an object's members.
func (v Value) Len() int { return len(v.children) }

// Get follows member names through objects. It gives undefined if there is no such path.
func (v Value) Get(path ...string) Value {
	if found := v.find(path); found != nil {
		return *found
	}
	return Value{}
}

func (v *Value) find(path []string) *Value {
	for _, name := range path {
		if v.kind != object {
			return nil
		}
		i, found := slices.BinarySearchFunc(v.children, name, func(m Member, name string) int { return compareUTF16(m.Name, name) })
		if !found {
			return nil
		}
		v = &v.children[i].Value
	}
	return v
}

// Index returns an array's element, or undefined.
func (v Value) Index(i int) Value {
	if v.kind != array || i < 0 || i >= len(v.children) {
		return Value{}
	}
	return v.children[i].Value
}

// Elements yields an array's elements, and nothing for any other value.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for i := 0; v.kind == array && i < len(v.children); i++ {
			if !yield(v.children[i].Value) {
				return
			}
		}
	}
}

// Any reports that v is an array with an element that fits.
func (v Value) Any(fits func(Value) bool) bool {
	return v.kind == array && slices.ContainsFunc(v.children, func(m Member) bool { return fits(m.Value) })
}

// HasOnly reports that v is an object with no members but those named. A name
// whose value could not be parsed does not count.
func (v Value) HasOnly(names ...string) bool {
	return v.kind == object && !slices.ContainsFunc(v.children, func(m Member) bool {
		return m.Value.Exists() && !slices.Contains(names, m.Name)
	})
}

// Members returns a copy of an object's members in JavaScript's order: array
// indexes first, then as written. It is nil for any other value.
func (v Value) Members() []Member {
	if v.kind != object {
		return nil
	}
	members := slices.Clone(v.children)
	slices.SortFunc(members, func(a, b Member) int { return cmp.Or(byArrayIndex(a, b), byPosition(a, b)) })
	return members
}

// Without returns an object less the named members, and any other value as it is.
func (v Value) Without(names ...string) Value {
	if v.kind == object {
		v.children = slices.DeleteFunc(slices.Clone(v.children), func(m Member) bool { return slices.Contains(names, m.Name) })
	}
	return v
}

// Clone returns a copy that [Value.Replace] can change without changing v.
func (v Value) Clone() Value {
	if v.kind == object { // Replace does not enter arrays
		v.children = slices.Clone(v.children)
		for i := range v.children {
			v.children[i].Value = v.children[i].Value.Clone()
		}
	}
	return v
}

// Replace overwrites the value at path, if there is one, in v and in every copy
// of v that is not a clone.
func (v *Value) Replace(path []string, with Value) {
	if found := v.find(path); found != nil {
		with.position = found.position
		*found = with
	}
}
