package unpublished

import (
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// Assumption: both vendors describe only digests of a call's values, so these are the likely names of the values themselves.
var valueNames = []string{"args", "arguments", "input", "inputs", "output", "outputs", "parameters", "params", "prompt", "response", "result"}

// InClear returns the names, at any depth, under which root seems to hold a call's arguments, prompt or result.
func InClear(root jsjson.Value) (names []string) {
	var walk func(jsjson.Value)
	walk = func(v jsjson.Value) {
		for element := range v.Elements() {
			walk(element)
		}
		for _, m := range v.Members() {
			name := strings.ToLower(m.Name)
			if slices.Contains(valueNames, name) && !slices.Contains(names, name) && isValue(m.Value) {
				names = append(names, name)
			}
			walk(m.Value)
		}
	}
	walk(root)
	return names
}

func isValue(v jsjson.Value) bool {
	_, isDigest := ParseDigest(v.Text())
	return v.Len() > 0 || v.Text() != "" && !isDigest
}
