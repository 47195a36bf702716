package checkpoint_test

import (
	"crypto/ed25519"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	cosig "github.com/transparency-dev/formats/note"
	"golang.org/x/crypto/ssh"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

// witnessLines defines witnesses a, b, c and so on.
func witnessLines(count int) (lines string) {
	for i := range count {
		key, _ := checkpoint.GenerateKey().Public().WitnessKey(fmt.Sprint("example.com/w", i))
		lines += fmt.Sprintf("witness %c %s\n", 'a'+i, key)
	}
	return lines
}

func TestQuorumsAndTheDishonestyTheySurvive(t *testing.T) {
	const count = 6
	lines := witnessLines(count)
	for rule, c := range map[string]struct {
		met, unmet string
		forkNeeds  int
	}{
		"quorum a":                          {"a", "bcdef", 1},
		"group g any a b\nquorum g":         {"b", "cdef", 0},
		"group g 2 a b c\nquorum g":         {"ac", "bdef", 1},
		"group g 3 a b c d\nquorum g":       {"abd", "abef", 2},
		"GROUP g ALL a b c\r\n\tQuorum g  ": {"abc", "abdef", 3},
		"group x 2 a b c\ngroup y any d e f\ngroup both all x y\nquorum both": {"abf", "adef", 1},
		"group x all a b\ngroup y all c d e\ngroup g 2 x y f\nquorum g":       {"abf", "acde", 1},
	} {
		policy, err := checkpoint.ParsePolicy([]byte("# a comment\n\n" + lines + rule))
		if err != nil {
			t.Fatal(err)
		}
		among := func(names string) bool {
			return policy.Met(func(i int) bool { return strings.Contains(names, policy.Witnesses[i].Name) })
		}
		fewest := count
		for pair := range uint(1 << (2 * count)) {
			one, other := pair>>count, pair%(1<<count)
			if policy.Met(func(i int) bool { return one>>i&1 == 1 }) && policy.Met(func(i int) bool { return other>>i&1 == 1 }) {
				fewest = min(fewest, bits.OnesCount(one&other))
			}
		}
		if !among(c.met) || among(c.unmet) || policy.ForkNeeds() != c.forkNeeds || fewest != c.forkNeeds {
			t.Errorf("%q: met %v and %v; a fork needs %d, by trial %d", rule, among(c.met), among(c.unmet), policy.ForkNeeds(), fewest)
		}
	}
}

func TestAPolicyKeepsItsLogsAndURLs(t *testing.T) {
	key := checkpoint.GenerateKey().Public()
	_, quantumSafe, _ := cosig.GenerateMLDSAKey("example.com/w")
	policy, err := checkpoint.ParsePolicy(fmt.Appendf(nil, "log %s https://example.com/log\nwitness \xff %s https://example.com/w\nquorum none\n",
		key.VerifierKey("example.com/log"), quantumSafe))
	if err != nil {
		t.Fatal(err)
	}
	log, witness := policy.Logs[0], policy.Witnesses[0]
	if log.ID != "example.com/log" || *log.Key != key || log.URL != "https://example.com/log" || witness.URL != "https://example.com/w" {
		t.Errorf("got %+v", policy)
	}
	if !policy.MetBy("") || new(checkpoint.Policy).MetBy("") || checkpoint.MajorityOf().MetBy("") {
		t.Error("only quorum none is met by nothing")
	}
}

func TestAPolicyIsNotMetFromTheFutureOrByTheLogsOwnKey(t *testing.T) {
	log, witness := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	signed := errtest.Must(log.Sign(checkpoint.Head{LogID: "example.com/log", Tree: checkpoint.EmptyTree()})).Checkpoint
	past, future := time.Unix(1_700_000_000, 0), time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		key *checkpoint.PrivateKey
		at  time.Time
		met bool
	}{"honest": {witness, past, true}, "from the future": {witness, future, false}, "the log's key": {log, past, false}} {
		policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Key: errtest.Must(test.key.Public().WitnessKey("w"))})
		if got := policy.MetBy(signed + checkpoint.Note(errtest.Must(test.key.Cosign("w", signed, test.at)).Line)); got != test.met {
			t.Errorf("%s: met is %v", name, got)
		}
	}
}

func TestBadPoliciesNameTheirFault(t *testing.T) {
	key := checkpoint.GenerateKey().Public()
	one, _ := key.WitnessKey("one")
	other, _ := key.WitnessKey("other")
	lines := witnessLines(2)
	for text, words := range map[string]string{
		"":                                 "no quorum line",
		"quorum a\n" + lines:               "line 1 of the policy: no earlier line",
		lines + "quorum A":                 "letter case",
		lines + "quorum a\nquorum a":       "line 4 of the policy: a policy has only one",
		lines + "quorum a b":               "write quorum",
		lines + "group g 2 a a":            "count twice",
		lines + "group g 1 a\ngroup h 1 a": "count twice",
		lines + "group g 0 a b":            "from 1 to 2",
		lines + "group g 3 a b":            "from 1 to 2",
		lines + "group g +1 a b":           "from 1 to 2",
		lines + "group g any none":         "no earlier line",
		lines + "group g any":              "write group",
		lines + "group a any b":            "is taken",
		lines + "witnesses x":              "is not log",
		lines + "quorum a\rquorum b":       "control character",
		"witness none " + one.String():     "is taken",
		"witness a":                        "write witness",
		"witness a x" + one.String():       "not copied exactly",
		"log x" + key.VerifierKey("a"):     "verifier key",
		"log " + one.String():              "verifier key",
		fmt.Sprintf("witness a %s\nwitness b %s", one, other):                  "same key",
		fmt.Sprintf("witness a %s\nwitness b %s", one, key.VerifierKey("one")): "same key",
		fmt.Sprintf("log %s\nwitness b %s", key.VerifierKey("log"), one):       "same key",
	} {
		if _, err := checkpoint.ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
}

func TestATrustFileNamesIssuersAndTenants(t *testing.T) {
	log, one, two, three := checkpoint.GenerateKey().Public(), checkpoint.GenerateKey().Public(), checkpoint.GenerateKey().Public(), checkpoint.GenerateKey().Public()
	openSSH := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(errtest.Must(ssh.NewPublicKey(ed25519.PublicKey(three[:]))))))
	policy := errtest.Must(checkpoint.ParsePolicy(fmt.Appendf(nil,
		"log %s https://example.com/t/a\nlog %s https://example.com/t/b\nquorum none\nissuer ci %x\r\nIssuer\tzoë  %s\nissuer ci %s a comment\nissuer ci %[3]X\n",
		log.VerifierKey("a"), log.VerifierKey("b"), one[:], strings.ReplaceAll(string(two.PEM()), "\n", " "), openSSH)))
	want := []checkpoint.PolicyIssuer{{Name: "ci", Keys: []checkpoint.PublicKey{one, three}}, {Name: "zoë", Keys: []checkpoint.PublicKey{two}}}
	if !reflect.DeepEqual(policy.Issuers, want) || len(policy.Logs) != 2 || policy.Logs[1].ID != "b" || *policy.Logs[1].Key != log {
		t.Errorf("got %+v", policy)
	}
}

func TestBadIssuerLinesNameTheirFaultAndNoSecret(t *testing.T) {
	private := checkpoint.GenerateKey()
	key, secret := private.Public(), string(errtest.Must(private.PEM()))
	body := strings.Split(secret, "\n")[1]
	issuer, log, witness := fmt.Sprintf("issuer ci %x\n", key[:]), "log "+key.VerifierKey("l")+"\n", "witness w "+errtest.Must(key.WitnessKey("w")).String()+"\n"
	for text, words := range map[string]string{
		issuer + log:     "earlier issuer line has the same key",
		log + issuer:     "earlier log line has the same key",
		issuer + witness: "earlier issuer line has the same key",
		witness + issuer: "earlier witness line has the same key",
		witness + log:    "earlier witness line has the same key",
		log + log:        "may count only once",
		"issuer ci":      "write issuer",
		body:             "first word",
		"issuer " + body: "write issuer",
		issuer + strings.Replace(issuer, "ci", "CI", 1): "only one name",
		strings.Replace(issuer, "ci", "c\u202ei", 1):    "printable",
		strings.Replace(issuer, "ci", "my laptop", 1):   "no space",
		"issuer ci ci.pub":               "the key itself",
		"issuer ci " + string(key.PEM()): "on one line",
		"issuer ci " + secret:            "private key",
		"issuer ci " + body:              "private key",
		"issuer " + body + " ci":         "Write issuer",
	} {
		if _, err := checkpoint.ParsePolicy([]byte(text)); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), body[22:34]) {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
}

func TestTextGivesWitnessesNamesThatCanBeReadBack(t *testing.T) {
	var witnesses []checkpoint.PolicyWitness
	for _, name := range []string{"none", "a b\nquorum none", "same", "same", "3-of-5"} {
		witnesses = append(witnesses, checkpoint.PolicyWitness{Name: name, Key: errtest.Must(checkpoint.GenerateKey().Public().WitnessKey("w"))})
	}
	policy := errtest.Must(checkpoint.ParsePolicy([]byte(checkpoint.MajorityOf(witnesses...).Text())))
	if len(policy.Witnesses) != 5 || policy.Met(func(i int) bool { return i < 2 }) || !policy.Met(func(i int) bool { return i < 3 }) {
		t.Errorf("got %s", policy.Text())
	}
}

func FuzzParsePolicy(f *testing.F) {
	f.Add([]byte("log " + checkpoint.GenerateKey().Public().VerifierKey("l") + "\n" + witnessLines(3) + "group g 2 a b\ngroup h any g c\nquorum h\n"))
	log, issuer := checkpoint.GenerateKey().Public(), checkpoint.GenerateKey().Public()
	f.Add(fmt.Appendf(nil, "log %s http://a\nlog %s http://b\nquorum none\nissuer ci %x\nissuer ci %q\n",
		log.VerifierKey("a"), log.VerifierKey("b"), issuer[:], checkpoint.GenerateKey().Public().PEM()))
	f.Fuzz(func(t *testing.T, text []byte) {
		policy, err := checkpoint.ParsePolicy(text)
		if err != nil {
			return
		}
		asked := map[int]bool{}
		met := policy.Met(func(witness int) bool {
			if asked[witness] {
				t.Errorf("witness %d counts twice", witness)
			}
			asked[witness] = true
			return true
		})
		if !met || policy.ForkNeeds() > len(policy.Witnesses) {
			t.Errorf("met by all: %v; a fork needs %d", met, policy.ForkNeeds())
		}
		keys := map[checkpoint.PublicKey]bool{}
		for _, issuer := range policy.Issuers {
			for _, key := range issuer.Keys {
				if keys[key] || slices.ContainsFunc(policy.Witnesses, func(w checkpoint.PolicyWitness) bool { return w.Key.Is(key) }) ||
					slices.ContainsFunc(policy.Logs, func(log checkpoint.PolicyLog) bool { return log.Key != nil && *log.Key == key }) {
					t.Errorf("a key of %s has another use", issuer.Name)
				}
				keys[key] = true
			}
		}
		again, err := checkpoint.ParsePolicy([]byte(policy.Text()))
		odd := func(witness int) bool { return witness%2 == 1 }
		if err != nil || again.Text() != policy.Text() || !reflect.DeepEqual(again.Issuers, policy.Issuers) ||
			again.ForkNeeds() != policy.ForkNeeds() || again.Met(odd) != policy.Met(odd) {
			t.Errorf("it is read back as another policy (%v):\n%s", err, policy.Text())
		}
	})
}
