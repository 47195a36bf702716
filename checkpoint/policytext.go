package checkpoint

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// Text returns the policy as [ParsePolicy] reads it. Groups get names of its own, and so does a
// witness whose name is taken or unfit to print. A log whose key is not Ed25519 is left out.
func (p *Policy) Text() string {
	w := policyWriter{taken: map[string]bool{"none": true}}
	for _, log := range p.Logs {
		if log.Key != nil {
			w.line("log", log.Key.VerifierKey(log.ID), log.URL)
		}
	}
	for _, witness := range p.Witnesses {
		name := witness.Name
		if CheckIssuerName(name) != nil {
			name = "witness"
		}
		w.witnesses = append(w.witnesses, w.unique(name))
		w.line("witness", w.witnesses[len(w.witnesses)-1], witness.Key.String(), witness.URL)
	}
	if p.quorum != nil {
		w.line("quorum", w.define(p.quorum))
	}
	for _, issuer := range p.Issuers {
		for _, key := range issuer.Keys {
			// This is the line inside the key's PEM file, so the two can be compared by eye.
			w.line("issuer", issuer.Name, base64.StdEncoding.EncodeToString(key.der()))
		}
	}
	return w.text.String()
}

// WitnessesOnly returns p's witnesses, without their URLs, and its quorum.
func (p *Policy) WitnessesOnly() *Policy {
	only := &Policy{quorum: p.quorum}
	for _, witness := range p.Witnesses {
		only.Witnesses = append(only.Witnesses, PolicyWitness{Name: witness.Name, Key: witness.Key})
	}
	return only
}

// NoWitnesses returns the policy "quorum none".
func NoWitnesses() *Policy { return &Policy{quorum: &group{}} }

type policyWriter struct {
	text      strings.Builder
	witnesses []string
	taken     map[string]bool
}

func (w *policyWriter) line(fields ...string) {
	w.text.WriteString(strings.TrimRight(strings.Join(fields, " "), " ") + "\n")
}

func (w *policyWriter) unique(wanted string) string {
	name := wanted
	for n := 2; w.taken[name]; n++ {
		name = fmt.Sprint(wanted, "-", n)
	}
	w.taken[name] = true
	return name
}

// define writes the group lines that g needs, and returns its name.
func (w *policyWriter) define(g *group) string {
	switch {
	case g.isWitness:
		return w.witnesses[g.witness]
	case g.threshold == 0:
		return "none"
	}
	var members []string
	for _, member := range g.members {
		members = append(members, w.define(member))
	}
	name := w.unique(fmt.Sprintf("%d-of-%d", g.threshold, len(members)))
	w.line("group", name, strconv.Itoa(g.threshold), strings.Join(members, " "))
	return name
}
