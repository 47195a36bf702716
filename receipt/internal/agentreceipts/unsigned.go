package agentreceipts

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// unsigned names what a reader sees in or around a receipt, and no signature covers.
type unsigned struct {
	// contradicting says otherwise than the signed content, which fails.
	contradicting names
	// uncovered is not defined by the format, and cannot be checked.
	uncovered names
}

func (u *unsigned) isEmpty() bool { return len(u.contradicting)+len(u.uncovered) == 0 }

// merge reports whether other had anything new.
func (u *unsigned) merge(other unsigned) bool {
	contradicts, uncovered := u.contradicting.add(other.contradicting...), u.uncovered.add(other.uncovered...)
	return contradicts || uncovered
}

func (u *unsigned) String() string {
	return listed(slices.Concat(u.contradicting, u.uncovered), maxNames)
}

// maxNames bounds how many things a message names.
const maxNames = 12

// names is sorted. It keeps one more than maxNames, to show that there were more.
// Copies share memory, so it is never changed in place.
type names []string

func (n *names) add(more ...string) (added bool) {
	for _, name := range more {
		if at, found := slices.BinarySearch(*n, name); !found && at <= maxNames {
			*n, added = slices.Insert(slices.Clip(*n), at, name)[:min(len(*n), maxNames)+1], true
		}
	}
	return added
}

// addPaths adds the first few paths, each as layout words it.
func (n *names) addPaths(layout string, paths iter.Seq[[]string]) {
	added := 0
	for path := range paths {
		n.add(fmt.Sprintf(layout, format.Excerpt(strings.Join(path, "."))))
		if added++; added > maxNames {
			return
		}
	}
}

func (n names) String() string { return listed(n, maxNames) }

// listed gives "a", "a, b and c" or, past the limit, "a, b and more".
func listed(parts []string, limit int) string {
	if len(parts) > limit {
		parts = append(parts[:limit:limit], "more")
	}
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return strings.Join(parts, "")
}

// unsignedParts is what one copy of a receipt has. Most have none.
type unsignedParts struct {
	unsigned
	// nulls are uncovered too if the receipt was signed withoutNulls.
	nulls names
}

// findUnsigned notes the unsigned parts of a receipt, and of its row if it has one.
func (r *record) findUnsigned(content, proof jsjson.Value, w *row) {
	var found unsignedParts
	found.uncovered.addPaths("the member proof.%s", undefinedMembers(proof, isProofMember))
	found.uncovered.addPaths("the last digits of %s", content.Rounded())
	signedMembers.findTwins(content, &found.uncovered)
	if r.forms != nil {
		found.nulls.addPaths("the null member %s", undefinedNulls(content))
	}
	if w != nil {
		found.contradicting = w.contradictions(content, r)
	}
	if !found.isEmpty() || len(found.nulls) > 0 {
		r.unsigned = new(found)
	}
}

// unsignedContent is final once the record's form is.
func (r *record) unsignedContent() (u unsigned) {
	if r.unsigned == nil {
		return u
	}
	if u = r.unsigned.unsigned; r.form == withoutNulls {
		u.uncovered.add(r.unsigned.nulls...)
	}
	return u
}

func undefinedMembers(object jsjson.Value, isDefined func(jsjson.Member) bool) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for _, m := range object.Members() {
			if !isDefined(m) && !yield([]string{m.Name}) {
				return
			}
		}
	}
}

// isProofMember also asks for the defined type, since an object could hold anything.
func isProofMember(m jsjson.Member) bool {
	switch m.Name {
	case "type", "proofValue": // readProof judges them
		return true
	case "created", "verificationMethod":
		return m.Value.IsString() || m.Value.IsNull()
	case "proofPurpose":
		return m.Value.Text() == "assertionMethod" || m.Value.IsNull()
	}
	return false
}

func undefinedNulls(content jsjson.Value) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for path := range content.Nulls() {
			if !inRuntime(path) && !signedMembers.has(path) && !yield(path) {
				return
			}
		}
	}
}

// members is a tree of names.
type members map[string]members

func (m members) has(path []string) (found bool) {
	for _, name := range path {
		if m, found = m[name]; !found {
			break
		}
	}
	return found
}

// findTwins looks through the objects that m describes. Of two names that differ only in case, a decoder may take the last.
func (m members) findTwins(object jsjson.Value, found *names) {
	if first, second, twins := object.Twins(); twins {
		found.add(fmt.Sprintf("the order of the members %s and %s", format.Excerpt(min(first, second)), format.Excerpt(max(first, second))))
	}
	for name, below := range m {
		if below != nil {
			below.findTwins(object.Get(name), found)
		}
	}
}

// signedMembers are those of protocol 0.6.0 that may be absent, and the objects that hold them.
var signedMembers = members{
	"issuer": {"type": nil, "name": nil, "operator": {"id": nil, "name": nil}, "model": nil, "session_id": nil, "runtime": nil},
	"credentialSubject": {
		"principal": {"type": nil},
		"action": {
			"tool_name": nil, "parameters_hash": nil, "parameters_disclosure": nil, "trusted_timestamp": nil, "idempotency_key": nil,
			"target":           {"system": nil, "resource": nil},
			"peer_credential":  {"platform": nil, "pid": nil, "uid": nil, "gid": nil, "exe_path": nil},
			"emitter_metadata": {"drop_count": nil},
		},
		"intent": {"conversation_hash": nil, "prompt_preview": nil, "prompt_preview_truncated": nil, "reasoning_hash": nil},
		"outcome": {
			"error": nil, "reversible": nil, "reversal_method": nil, "reversal_window_seconds": nil, "reversal_of": nil,
			"response_hash": nil, "response_disclosure": nil, "state_change": {"before_hash": nil, "after_hash": nil},
		},
		"authorization": {"scopes": nil, "granted_at": nil, "expires_at": nil, "grant_ref": nil},
		"chain":         {"previous_receipt_hash": nil, "terminal": nil, "status": nil},
		"delegation":    nil, "keyRotation": nil, "correlation_id": nil,
	},
}
