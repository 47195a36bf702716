package custody

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

func (c *checker) summary() *format.Summary {
	return &format.Summary{
		Issuer:  printable.Line(c.issuerLine()),
		Rows:    c.rows(),
		Tool:    printable.Line(c.bundle.tool()),
		Outcome: c.bundle.outcome(),
		InClear: c.bundle.inClear(),
	}
}

func (c *checker) issuerLine() string {
	line := textOrJSON(c.signed.Get("issuer", "kind"))
	if framework := c.signed.Get("issuer", "framework").Text(); framework != "" {
		line += " (" + framework + ")"
	}
	if c.signed.Get("issuer", "strict").IsTrue() {
		line += ", strict mode"
	}
	return line + ", " + cmp.Or(kindProves[c.kind()], "an unknown kind, which proves nothing")
}

// textOrJSON returns a string's content, and anything else as JSON.
func textOrJSON(v jsjson.Value) string {
	if v.IsString() {
		return v.Text()
	}
	return cmp.Or(v.String(), "null")
}

// rows shows restored values where there are any, since those are what was checked.
func (c *checker) rows() []format.Row {
	var rows []format.Row
	add := func(field string, of jsjson.Value, value string) {
		provenance := cmp.Or(of.Get("provenance").Text(), "-")
		rows = append(rows, format.Row{Field: printable.Line(field), Provenance: printable.Line(provenance), Value: printable.Line(value)})
	}
	signed, restored := c.signed.Get, c.capture.restored.Get
	add("principal", signed("principal"), textOrJSON(signed("principal", "id")))
	add("agent", signed("agent"), textOrJSON(signed("agent", "id")))
	if id := restored("session", "id"); id.IsSet() {
		add("session", signed("session"), textOrJSON(id))
	}
	if c.has("model") {
		add("model", signed("model"), textOrJSON(restored("model", "id")))
	}
	add("tool", signed("tool"), textOrJSON(signed("tool", "name")))
	add("args", signed("request"), textOrJSON(restored("request", "args")))
	for _, fact := range signed("facts").Members() {
		add("fact."+fact.Name, fact.Value, textOrJSON(restored("facts", fact.Name, "value")))
	}
	add("policy", signed("policy"), describePolicy(signed("policy")))
	if c.has("consumed") {
		add("consumed", signed("consumed"), textOrJSON(restored("consumed", "factIds")))
	}
	if precommit := c.bundle.authorization; precommit != nil {
		add("authorization", signed("authorization"), "log leaf "+textOrJSON(signed("authorization", "inclusion", "leafIndex")))
	}
	if record := signed("approval"); record.Exists() {
		add("approval", record, fmt.Sprintf("%s, %d required", record.Get("status").Text(), requiredApprovers(record)))
	}
	if !c.bundle.isAuthorization() {
		add("execution", signed("execution"), c.status())
	}
	return rows
}

func describePolicy(policy jsjson.Value) string {
	if policy.IsNull() {
		return "none"
	}
	words := []string{policy.Get("decision").Text(), policy.Get("reasons").String(), "policy " + printable.Short(policy.Get("policyDigest").Text())}
	if policy.Get("enforced").IsFalse() {
		words = append(words, "(not enforced)")
	}
	return strings.Join(words, " ")
}

// inClear also names what only a bundle inside this one holds in clear.
func (b *bundle) inClear() (names []string) {
	if b == nil {
		return nil
	}
	parts := []path{{"request", "args"}, {"execution", "result"}}
	for _, fact := range b.predicate().Get("facts").Members() {
		parts = append(parts, path{"facts", fact.Name, "value"})
	}
	paths, _ := readWithheldPaths(b.predicate().Get("capture")) // a list that fails its check withholds nothing
	withheld := map[string]bool{}
	for _, p := range paths {
		for depth := range min(len(p), partDepth) {
			withheld[p[:depth+1].String()] = true
		}
	}
	for _, p := range parts {
		v := b.predicate().Get(p...)
		empty := !v.IsSet() || (v.IsObject() || v.IsArray()) && v.Len() == 0
		if !empty && !withheld[p.String()] {
			names = append(names, printable.Line(p.String()))
		}
	}
	own := setOf(names)
	addInner := func(prefix string, inner *bundle) {
		for _, name := range inner.inClear() {
			if !own[name] {
				names = append(names, prefix+name)
			}
		}
	}
	addInner("authorization.", b.authorization)
	addInner("reconciliation.original.", b.original)
	return names
}
