package jsjson

// Numeral returns a number as it was written, with every digit, and "" for anything else.
func (v Value) Numeral() string {
	if v.kind != number {
		return ""
	}
	return v.text
}
