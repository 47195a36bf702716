package agentreceipts

import (
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// valueMembers, in credentialSubject, may hold a call's arguments, prompt or result. An
// outcome's error is not among them: an issuer has no way to withhold it.
var valueMembers = [...][]string{
	{"action", "parameters_disclosure"},
	{"action", "target", "resource"},
	{"intent", "prompt_preview"},
	{"outcome", "response_disclosure"},
}

// clearSet has a bit for each of valueMembers that holds a value in clear.
type clearSet uint8

func findClear(subject jsjson.Value) (set clearSet) {
	for i, path := range valueMembers {
		if v := subject.Get(path...); (v.Len() > 0 || v.Text() != "") && !isEncrypted(v) {
			set |= 1 << i
		}
	}
	return set
}

// isEncrypted asks for the whole shape of an envelope, since a tool's own arguments may have recipients.
func isEncrypted(v jsjson.Value) bool {
	return v.HasOnly("v", "alg", "recipients", "ct") && v.Get("recipients").IsArray() && v.Get("ct").IsString()
}

func (set clearSet) names() (names []string) {
	for i, path := range valueMembers {
		if set&(1<<i) != 0 {
			names = append(names, strings.Join(path, "."))
		}
	}
	return names
}
