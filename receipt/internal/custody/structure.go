package custody

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// wholeInClear are the members of which nothing may be withheld.
var wholeInClear = []string{"receiptId", "timestamp", "issuer", "principal", "agent", "delegation", "tool", "authorization", "capture"}

// membersInClear may not be withheld whole, and neither may the members listed.
var membersInClear = map[string][]string{
	"request":        {"argsDigest", "provenance"},
	"execution":      {"status", "provenance", "upstream"},
	"policy":         {"decision", "reasons", "policyDigest", "enforced", "provenance"},
	"consumed":       {"provenance"},
	"session":        {"provenance"},
	"model":          {"provenance"},
	"approval":       {"status", "requiredApprovers", "checkedAt", "consumedAt", "approverKeyids", "fields", "provenance"},
	"operation":      {"idempotencyKey", "lookupDigest", "status", "budget", "originalReceiptId", "provenance"},
	"reconciliation": {"original", "lookup"},
}

func mustBeInClear(p path) bool {
	if p[0] == "facts" {
		return len(p) <= 2 || p[2] == "tool" || p[2] == "provenance"
	}
	members, listed := membersInClear[p[0]]
	return slices.Contains(wholeInClear, p[0]) ||
		listed && (len(p) == 1 || len(p) == 2 && slices.Contains(members, p[1])) ||
		slices.Equal(p, path{"execution", "upstream", "provider"}) ||
		slices.Equal(p, path{"execution", "result", "isError"})
}

// readWithheldPaths returns the paths that a predicate withholds.
func readWithheldPaths(list jsjson.Value) ([]path, error) {
	if !list.Exists() {
		return nil, nil
	}
	if !isOneOf(list.Get("mode"), "digest", "encrypted") || !list.Get("withheld").IsArray() {
		return nil, errors.New("capture needs a mode, digest or encrypted, and a list of withheld paths")
	}
	var paths []path
	seen := map[string]bool{}
	for entry := range list.Get("withheld").Elements() {
		names, ok := stringList(entry)
		p := path(names)
		switch {
		case !ok || len(p) == 0:
			return nil, fmt.Errorf("capture lists %s, which is not a path", show(entry))
		case seen[p.String()]:
			return nil, fmt.Errorf("capture lists %s twice", p)
		case mustBeInClear(p):
			return nil, fmt.Errorf("capture withholds %s, which must stay in clear", p)
		}
		seen[p.String()] = true
		paths = append(paths, p)
	}
	return paths, nil
}

// each fails for the first dotted path whose value does not fit.
func each(v jsjson.Value, fits func(jsjson.Value) bool, want string, paths ...string) error {
	for _, dotted := range paths {
		if got := v.Get(strings.Split(dotted, ".")...); !fits(got) {
			return fmt.Errorf("%s holds %s, not %s", dotted, show(got), want)
		}
	}
	return nil
}

func texts(v jsjson.Value, paths ...string) error {
	return each(v, jsjson.Value.IsString, "text", paths...)
}

func objects(v jsjson.Value, paths ...string) error {
	return each(v, jsjson.Value.IsObject, "an object", paths...)
}

func oneOf(v jsjson.Value, dotted string, options ...string) error {
	return each(v, func(got jsjson.Value) bool { return isOneOf(got, options...) }, strings.Join(options, " or "), dotted)
}

func optional(fits func(jsjson.Value) bool) func(jsjson.Value) bool {
	return func(v jsjson.Value) bool { return !v.Exists() || fits(v) }
}

func isName(v jsjson.Value) bool { return v.Text() != "" }

func isStringList(v jsjson.Value) bool {
	_, ok := stringList(v)
	return ok
}

// when keeps an error only if its rule applies.
func when(applies bool, err error) error {
	if !applies {
		return nil
	}
	return err
}

func receiptStructure(p jsjson.Value) error {
	return cmp.Or(
		callStructure(p),
		objects(p, "session", "model"),
		oneOf(p, "execution.status", "executed", "failed", "denied", "withheld", "error"),
		each(p, optional(jsjson.Value.IsString), "text", "execution.upstream.provider"),
		when(p.Get("authorization").Exists(), objects(p, "authorization.envelope", "authorization.treeHead", "authorization.inclusion")),
		when(p.Get("reconciliation").Exists(), reconciliationShape(p)),
	)
}

// callStructure holds the rules that a receipt shares with an authorization.
func callStructure(p jsjson.Value) error {
	return cmp.Or(
		need(p.IsObject(), "the statement has no predicate object"),
		texts(p, "receiptId", "timestamp", "tool.name", "request.argsDigest"),
		objects(p, "issuer", "principal", "agent", "request.args", "facts"),
		when(p.Get("principal", "provenance").Text() == "attested", texts(p, "principal.keyid")),
		when(!p.Get("policy").IsNull(), cmp.Or(
			each(p, jsjson.Value.IsObject, "an object or null", "policy"),
			oneOf(p, "policy.decision", "allow", "deny"),
			each(p, jsjson.Value.IsArray, "a list", "policy.reasons"),
			texts(p, "policy.policyDigest"),
		)),
		factsShape(p.Get("facts")),
		each(p, optional(jsjson.Value.IsObject), "an object", "consumed"),
		when(p.Get("delegation").Exists(), objects(p, "delegation.envelope")),
		when(p.Get("approval").Exists(), approvalRecordShape(p)),
		when(p.Get("operation").Exists(), operationShape(p)),
	)
}

func factsShape(facts jsjson.Value) error {
	for _, fact := range facts.Members() {
		if !fact.Value.Get("tool").IsString() {
			return fmt.Errorf("%s is not an object that names its tool", path{"facts", fact.Name})
		}
	}
	return nil
}
