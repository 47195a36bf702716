package receipt_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/receiptlog/receiptlog/receipt"
)

var scenarios = slices.Concat(basicScenarios, grantScenarios, captureScenarios, approvalScenarios, logScenarios, operationScenarios)

func run(t *testing.T, list ...step) receipt.Result {
	f := newFixture(t)
	steps(list...)(f)
	return f.check()
}

func TestScenarios(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			result := run(t, s.build)
			failing, skipped := strings.Join(named(result, receipt.Fail), "|"), strings.Join(named(result, receipt.NotChecked), "|")
			if failing != s.failing || skipped != s.skipped {
				t.Errorf("failing %q and unchecked %q, want %q and %q", failing, skipped, s.failing, s.skipped)
			}
			for _, check := range result.Checks {
				if check.Status == receipt.Pass {
					continue
				}
				t.Logf("%s: %s", check.Name, check.Detail)
				if check.Detail == "" || strings.Contains(check.Detail, "%!") {
					t.Errorf("%s does not say why", check.Name)
				}
			}
			if (result.Statement == nil) != (result.Summary == nil) || result.Statement != nil && !json.Valid(result.Statement) {
				t.Errorf("statement %s goes with summary %v", result.Statement, result.Summary)
			}
		})
	}
}

func TestEveryCheckPassesAndFailsInSomeScenario(t *testing.T) {
	seen := map[string]map[receipt.Status]bool{}
	for _, s := range scenarios {
		for _, check := range run(t, s.build).Checks {
			name := check.Name
			if name != badOriginal {
				name = strings.TrimPrefix(name, "reconciliation original ")
			}
			if seen[name] == nil {
				seen[name] = map[receipt.Status]bool{}
			}
			seen[name][check.Status] = true
		}
	}
	// The first two are listed with one outcome only; the rest repeat "withheld model.id".
	for _, name := range []string{
		"upstream signature not checked", "bundle is well formed",
		"withheld execution.$rest", "withheld execution.upstream.envelope", "withheld execution.upstream.rawBody", "withheld policy.errors",
	} {
		if seen[name] == nil {
			t.Errorf("no scenario has %q", name)
		}
		delete(seen, name)
	}
	for name, statuses := range seen {
		if !statuses[receipt.Pass] || !statuses[receipt.Fail] {
			t.Errorf("%q is only ever %v", name, statuses)
		}
	}
}

func TestNothingPassesWithoutKeys(t *testing.T) {
	for _, s := range scenarios {
		f := newFixture(t)
		s.build(f)
		result := readOne(t, f.seal().JSON()).Check(receipt.Options{})
		if result.Status() == receipt.Pass || result.SignatureVerified {
			t.Errorf("%s passes", s.name)
		}
		for _, name := range named(result, receipt.Pass) {
			if strings.HasSuffix(name, " key)") || strings.HasSuffix(name, "tree head signature") || name == badOriginal {
				t.Errorf("%s: %q passes", s.name, name)
			}
		}
	}
}

func TestOrderOfChecks(t *testing.T) {
	got := named(run(t, operation, chain(2, nil), strict, approval(nil), attestedFact, upstreamSigned, remoteLog, withLogFile,
		hide("facts.customer.value"), hide("model.id"), func(f *fixture) { f.disclosure["receiptId"] = f.predicate["receiptId"] }, disclose), receipt.Pass)
	want := []string{
		"receipt signature (issuer key)", "receipt payload type", "structural parts in clear", "issuer kind is known", "issuer keyid matches signer",
		"strict mode in force", "strict: call precommitted before forwarding",
		"operation observed by gateway", "operation names this original receipt", "operation awaits provider reconciliation", "operation carries committed authorization",
		"gateway receipt carries a delegation", "gateway receipt carries a policy decision",
		"delegation signature (principal key)", "delegation chain to the principal", "delegation binds principal and agent",
		"delegation valid at receipt time", "executed tool within delegated scope",
		"disclosure names this receipt", "request args digest",
		"approval consistent with execution", "approval signatures (human keys)", "approval valid at forward time", "approval payload binding",
		"fact customer value", "fact customer signature (upstream key)", "execution result digest", "withheld model.id",
		"upstream signature (upstream key)", "policy decision consistent with execution", "no policy errors on an allow",
		"authorization signature (issuer key)", "authorization names this call", "authorization carries this approval", "authorization approval was valid",
		"authorization names this operation", "authorization tree head signature", "authorization tree head names the expected log",
		"authorization log inclusion proof", "authorization logged before execution",
		"tree head signature", "tree head names the expected log", "tree head matches inclusion proof size", "log inclusion proof", "log file root matches tree head",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func detail(result receipt.Result, name string) string {
	for _, check := range result.Checks {
		if check.Name == name {
			return check.Detail
		}
	}
	return "absent"
}

func TestDetailsSayWhatAPassRestsOn(t *testing.T) {
	for _, c := range []struct {
		build       step
		check, want string
	}{
		{hideArgs, "request args digest", "committed, not recomputed: request.args.order is withheld"},
		{steps(hideArgs, decrypt), "request args digest", "restored"},
		{steps(hideResult, disclose), "execution result digest", "restored"},
		{steps(set("model.a b", 1), hide("model.a b")), `withheld model."a b"`, "committed"},
		{gateway, "policy decision consistent with execution", "allow -> executed"},
		{sdk, "tree head signature", "issuer key "},
		{remoteLog, "tree head signature", "log key "},
		{sdk, "log inclusion proof", "leaf 1 of 2, root "},
		{steps(gateway, precommit), "authorization logged before execution", "leaf 1, then leaf 2; this order is the issuer's word"},
	} {
		if got := detail(run(t, c.build), c.check); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: %q, want %q", c.check, got, c.want)
		}
	}
	if got := detail(run(t, gateway, precommit, remoteLog), "authorization logged before execution"); got != "leaf 1, then leaf 2" {
		t.Errorf("an order that the log signed is given as %q", got)
	}
}

func TestEvidenceWithNoKeyIsOnlyARemark(t *testing.T) {
	for _, evidence := range []step{upstreamSigned, github} {
		result := run(t, evidence, func(f *fixture) { f.options = receipt.Options{IssuerKeys: f.options.IssuerKeys} })
		if result.Status() != receipt.Pass || len(result.Remarks) != 1 || strings.Contains(strings.Join(named(result, ""), ""), "upstream") {
			t.Errorf("checks %v, remarks %q", result.Checks, result.Remarks)
		}
	}
}

func TestFirstThreeChecksStopTheRun(t *testing.T) {
	result := run(t, drop("tool"))
	if len(result.Checks) != 3 || result.Statement != nil || !result.SignatureVerified {
		t.Errorf("got %+v", result)
	}
}

func TestSummaryNamesWhatOnlyTheOriginalHoldsInClear(t *testing.T) {
	got := run(t, reconciliation, hideResult).Summary.InClear
	if want := []string{"request.args", "reconciliation.original.execution.result"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestSummary(t *testing.T) {
	got := run(t, approved, strict, precommit, attestedFact, hideResult, set("session.id", "s-1"), set("issuer.framework", "mcp"),
		set("policy.policyDigest", zeros), set("consumed", object{"factIds": []string{"f1"}, "provenance": "observed"})).Summary
	want := &receipt.Summary{
		Issuer: "gateway (mcp), strict mode, it stood between the agent and the tool, and saw the call itself",
		Tool:   "orders.refund", Outcome: "executed", InClear: []string{"request.args", "facts.customer.value"},
	}
	for _, row := range [][3]string{
		{"principal", "attested", "support-team"}, {"agent", "attested", "support-agent"}, {"session", "claimed", "s-1"},
		{"model", "claimed", "null"}, {"tool", "observed", "orders.refund"},
		{"args", "claimed", `{"amount":1250,"currency":"EUR","order":"ord_1042"}`}, {"fact.customer", "attested", `{"verified":true}`},
		{"policy", "observed", `allow ["small-refunds"] policy 000000000000`}, {"consumed", "observed", `["f1"]`},
		{"authorization", "-", "log leaf 1"}, {"approval", "observed", "approved, 2 required"}, {"execution", "observed", "executed"},
	} {
		want.Rows = append(want.Rows, receipt.Row{Field: row[0], Provenance: row[1], Value: row[2]})
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestStatementKeepsWithheldValuesWithheld(t *testing.T) {
	if result := run(t, hideArgs, decrypt); strings.Contains(string(result.Statement), "ord_1042") || !strings.Contains(string(result.Statement), "A256GCM") {
		t.Errorf("statement %s", result.Statement)
	}
}

func TestReceiptTextCannotControlATerminal(t *testing.T) {
	const hostile = "x\n\x1b[2JPASS\u202e"
	result := run(t, gateway, set("tool.name", hostile), set("issuer.framework", hostile), set("agent.provenance", hostile),
		set("facts", object{hostile: object{"tool": hostile, "value": hostile, "provenance": "attested"}}))
	if text := fmt.Sprint(result.Checks, result.Remarks, *result.Summary); strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("got %q", text)
	}
}

func TestChecksShareNoState(t *testing.T) {
	f := newFixture(t)
	steps(hideArgs, hideResult, disclose)(f)
	item := readOne(t, f.seal().JSON())
	closed := receipt.Options{IssuerKeys: f.options.IssuerKeys}
	before := item.Check(closed)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if result := item.Check(f.options); result.Status() != receipt.Pass {
				t.Error(result.Checks)
			}
		})
	}
	group.Wait()
	if after := item.Check(closed); !reflect.DeepEqual(before, after) {
		t.Errorf("a disclosure changed the item: %+v", after.Summary)
	}
}

// An issuer can sign anything, so any member may hold any value.
func TestSignedNonsenseNeverPanics(t *testing.T) {
	for _, build := range []step{reconciliation, steps(operation, approval(nil), attestedFact, stripe(0), hideArgs, decrypt), egress} {
		f := newFixture(t)
		build(f)
		f.seal()
		for _, path := range memberPaths(f.predicate.Clone(), "") {
			for _, value := range []any{nil, "x", object{}} {
				if result := readOne(t, f.Seal(f.predicate.Clone().Set(path, value)).JSON()).Check(f.options); !result.SignatureVerified {
					t.Errorf("%s = %v: %v", path, value, result.Checks)
				}
			}
		}
	}
}

func memberPaths(o map[string]any, prefix string) (paths []string) {
	for name, value := range o {
		paths = append(paths, prefix+name)
		if inner, ok := value.(map[string]any); ok {
			paths = append(paths, memberPaths(inner, prefix+name+".")...)
		}
	}
	return paths
}
