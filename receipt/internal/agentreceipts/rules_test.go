package agentreceipts_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/receipt"
)

type ruleCase struct {
	name    string
	options receipt.Options
	given   receipts
	// want is the whole outcome, in which * stands for any text inside a check.
	want string
}

// runRules reads each case forwards, backwards, shuffled and a receipt at a time.
func runRules(t *testing.T, cases []ruleCase) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := outcome(c.options, readTexts(t, c.options, chaintest.JSONL(c.given...)))
			lines := strings.Split(got, " | ")
			if slices.Sort(lines); !matches(strings.Join(lines, " | "), c.want) {
				t.Fatalf("got  %s\nwant %s", got, c.want)
			}
			shuffled := slices.Clone(c.given)
			random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
			for _, order := range []receipts{c.given, reversed(c.given), shuffled} {
				if again := outcome(c.options, readTexts(t, c.options, chaintest.List(order...))); again != got {
					t.Errorf("in another order: %s", again)
				}
				if again := outcome(c.options, trickle(c.options, order)); len(lines) == 1 && again != got {
					t.Errorf("a receipt at a time: %s", again)
				}
			}
		})
	}
}

func trickle(options receipt.Options, list receipts) (chains []receipt.Item) {
	reader := receipt.NewReader(options)
	for _, r := range list {
		must(reader.ReadStream("one", bytes.NewReader(r)))
		if gained := reader.Chains(); len(gained) > 0 {
			chains = gained
		}
	}
	return chains
}

func TestChainRules(t *testing.T) {
	key, none, c := trusting(first), receipt.Options{}, demo(6)
	six := c.Receipts
	then := func(edits ...chaintest.Edit) receipts { return demo(2).Add(1, edits...).Add(1).Receipts }
	const changed = "[receipt signatures: sequence 3: changed after signing*] [hash links: sequence 4: *(3 was changed*]"
	runRules(t, []ruleCase{
		{"whole", key, six, "pass 6/6"},
		{"closed", key, demo(2).Close("").Receipts, "pass 3/3"},
		{"unknown signed members", key, then(set("issuer.runtime", map[string]any{"\U0001F600": nil, "\uFB33": 1e21, "10": 0.5, "9": "<\u2028>"})), "pass 4/4"},
		{"twice", key, slices.Concat(six, six[1:4]), "pass 6/6"},
		{"no key", none, six, "not checked 6/6"},
		{"no key, edited", none, edited(six, 3, set("id", "x")), "fail 3/6 [hash links: sequence 4: *]"},
		{"only an earlier key", beside(none, first), six, "not checked 6/6"},
		{"wrong key", trusting(stranger), demo(30).Receipts, "fail 0/30 [receipt signatures: sequences 1 to 30: *]"},
		{"edited", key, edited(six, 3, set(inAction+"tool_name", "rm")), "fail 2/6 " + changed},
		{"inserted member", key, edited(six, 3, set("approved", true)), "fail 2/6 " + changed},
		{"an optional member as null", key, edited(six, 3, set(inAction+"target", nil)), "pass 6/6"},
		{"a signed member as null", key, edited(six, 3, set(inAction+"tool_name", nil)), "fail 2/6 " + changed},
		{"first edited", key, edited(six, 1, set("id", "x")), "fail 0/6 [receipt signatures: sequence 1: *] [hash links: sequence 2: *]"},
		{"proof type", none, edited(six, 2, set("proof.type", "Other")), "fail 1/6 [receipt signatures: sequence 2: proof.type*]"},
		{"proof value", key, edited(six, 2, set("proof.proofValue", "zAAAA")), "fail 1/6 [receipt signatures: sequence 2: proof.proofValue*]"},
		{"no proof", key, edited(six, 6, chaintest.Delete("proof")), "fail 5/6 [receipt signatures: sequence 6: there is no proof]"},
		{"a copy with a bad signature", key, append(six[:6:6], six[1].With(set("proof.proofValue", "u"+strings.Repeat("A", 86)))), "fail 1/6 [receipt signatures: sequence 2: *]"},
		{"cut start", key, six[2:], "fail 0/4 [chain starts at sequence 1: sequences 1 to 2 missing: the chain starts at 3 here]"},
		{"gap", key, slices.Concat(six[:2], six[3:]), "fail 2/5 [chain has no gaps: sequence 3 missing]"},
		{"slice", asSlice(key), slices.Concat(six[1:3], six[4:]), "pass 4/4"},
		{"slice of two histories", asSlice(key), slices.Concat(six[1:3], c.Fork(2).Add(2).Receipts[3:]), "fail 2/3 [hash links: sequence 4: *]"},
		{"two tails", key, slices.Concat(six, c.Fork(4).Add(3).Receipts), "fail 4/9 [one receipt at each sequence: sequences 5 to 6: *rewritten*two hosts*reset*its own key*]"},
		{"an edited copy", key, append(six[:6:6], six[2].With(set("id", "x"))), "fail 2/7 [receipt signatures: sequence 3: *] [one receipt at each sequence: sequence 3: *]"},
		{"first has a link", key, demo(0).Add(1, set(inChain+"previous_receipt_hash", c.Hashes[0])).Receipts, "fail 0/1 [hash links: sequence 1: *must be null*]"},
		{"later has none", asSlice(key), then(set(inChain+"previous_receipt_hash", nil))[2:], "fail 0/2 [hash links: sequence 3: *must be null*]"},
		{"link left out", key, demo(0).Add(1, chaintest.Delete(inChain+"previous_receipt_hash")).Receipts, "fail 0/1 [receipts are well formed: sequence 1: previous_receipt_hash*]"},
		{"member left out", key, then(chaintest.Delete(inAction + "id")), "fail 2/4 [receipts are well formed: sequence 3: credentialSubject.action.id is missing*]"},
		{"another issuer", key, then(set("issuer.id", "did:\x1b[2J")), `fail 2/4 [one issuer: sequence 3: the issuer is did:\x1b[2J, not did:agent:synthetic]`},
		{"after the end", key, demo(1).Close("complete").Add(2).Receipts, "fail 2/4 [nothing follows a terminal receipt: sequences 3 to 4: the chain was closed at 2]"},
		{"terminal false", key, then(set(inChain+"terminal", false)), "fail 2/4 [receipts are well formed: sequence 3: chain.terminal*]"},
		{"status alone", key, then(set(inChain+"status", "complete")), "fail 2/4 [receipts are well formed: sequence 3: chain.status is allowed*]"},
		{"unknown status", key, demo(1).Close("done").Receipts, "fail 1/2 [receipts are well formed: sequence 2: chain.status must*]"},
		{"one id, two issuers", trusting(first, second), slices.Concat(six, chaintest.New("demo", second).Add(3).Receipts), "pass 3/3 | pass 6/6"},
		{"one id, and a stranger", key, slices.Concat(six, chaintest.New("demo", stranger).Add(8).Receipts), "fail 0/8 [receipt signatures: sequences 1 to 8: *] | pass 6/6"},
	})
}

func TestRotation(t *testing.T) {
	c := demo(2).Rotate(second).Add(12).Rotate(third).Add(12)
	all, key := c.Receipts, trusting(first)
	rotationWith := func(member string, value any) receipts {
		return demo(1).Rotate(second, set(inRotation+member, value)).Add(1).Receipts
	}
	signedBy := func(c *chaintest.Chain, key *chaintest.Key) receipts {
		c.Key = key
		return c.Add(2).Receipts
	}
	const refused = "fail 1/3 [receipt signatures: sequence 3: *] [key rotations: sequence 2: "
	foreign := chaintest.New("demo", stranger).Add(2).Rotate(first)
	cases := []ruleCase{
		{"from the first key", key, all, "pass 28/28"},
		{"from the newest", beside(trusting(third), first, second, stranger), all, "pass 28/28"},
		{"from the middle", beside(trusting(second), first), all, "pass 28/28"},
		{"from the newest, one file lost", beside(trusting(third), first), all, "pass 28/28"},
		{"no key", receipt.Options{}, all, "not checked 28/28"},
		{"newest alone", trusting(third), all, "fail 0/28 [receipt signatures: sequences 1 to 16: *sequence 3 rotates from the key " + first.Fingerprint() + "*]"},
		{"stray key file", beside(key, stranger), foreign.Receipts[:2], "fail 0/2 [receipt signatures: sequences 1 to 2: *no issuer key*]"},
		{"merely names its successor", beside(key, stranger), foreign.Receipts, "fail 0/3 [receipt signatures: sequences 1 to 3: *no issuer key*]"},
		{"and borrows a real receipt", beside(key, stranger), slices.Concat(foreign.Receipts, demo(4).Receipts[3:]), "fail 0/4 [receipt signatures: sequences 1 to 3: *] [hash links: sequence 4: *]"},
		{"and hides behind a gap", asSlice(beside(key, stranger)), slices.Concat(foreign.Receipts, demo(5).Receipts[4:]), "fail 0/4 [receipt signatures: sequences 1 to 3: *]"},
		{"old key goes on", key, signedBy(c.Fork(3), first), "fail 3/5 [receipt signatures: sequences 4 to 5: *than the one in force]"},
		{"old key goes on after a gap", asSlice(key), slices.Delete(signedBy(c.Fork(3), first), 3, 4), "fail 3/4 [receipt signatures: sequence 5: *than the one in force]"},
		{"new key, no rotation", trusting(first, second), signedBy(c.Fork(2), second), "fail 2/4 [receipt signatures: sequences 3 to 4: *than the one in force]"},
		{"slice over a rotation", asSlice(key), slices.Concat(all[2:3], all[7:9]), "pass 3/3"},
		{"slice under the newest", asSlice(beside(trusting(third), first)), all[20:22], "pass 2/2"},
		{"rotation not signed", key, edited(all[:5], 3, set("id", "x")), "fail 2/5 [receipt signatures: sequences 3 to 5: *] [hash links: sequence 4: *]"},
		{"another old key", key, rotationWith("old_key_fingerprint", stranger.Fingerprint()), refused + "old_key_fingerprint is not that of the key in force]"},
		{"another new key", key, rotationWith("new_key_fingerprint", stranger.Fingerprint()), refused + "new_key_fingerprint*]"},
	}
	for _, member := range []string{"event_type", "signed_with", "old_algorithm", "new_algorithm", "old_key_fingerprint", "new_public_key", "new_key_fingerprint"} {
		cases = append(cases, ruleCase{"no " + member, key, rotationWith(member, nil), refused + member + "*]"})
	}
	runRules(t, cases)
}

func TestDetailIsBounded(t *testing.T) {
	var odd receipts
	for i, r := range demo(41).Receipts {
		if i%2 == 0 {
			odd = append(odd, r)
		}
	}
	runRules(t, []ruleCase{
		{"many gaps", trusting(first), odd, "fail 1/21 [chain has no gaps: sequences 2, 4, 6, 8, 10 and 15 more missing]"},
		{"a vast one", trusting(first), demo(1).Add(1, set(inChain+"sequence", 1<<52)).Receipts, "fail 1/2 [chain has no gaps: sequences 2 to 4503599627370495 missing]"},
	})
}
