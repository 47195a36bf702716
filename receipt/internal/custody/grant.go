package custody

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mr-tron/base58"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

const maxGrantChain = 4

var errNoGrant = errors.New("there is no grant, so nothing shows that a principal allowed this agent to act")

func (c *checker) delegation() {
	if !c.has("delegation") {
		c.claimedPrincipal()
		return
	}
	g, err := c.openGrant()
	good := c.AddWith("delegation signature (principal key)", g.detail(), err)
	if g.payload.Get("parent").Exists() {
		c.AddWith("delegation chain to the principal", fmt.Sprintf("%d grants", len(g.chain)), err)
	}
	if good {
		c.grantCovers(g, c.ran() && !c.has("reconciliation"), c.ran())
	}
}

func (c *checker) claimedPrincipal() {
	provenance := c.signed.Get("principal", "provenance")
	c.Add("principal is claimed, not attested", need(provenance.Text() == "claimed",
		"the principal's provenance is %s, but no grant backs that", show(provenance)))
}

func (c *checker) grantCovers(g grant, timeMatters, scopeMatters bool) {
	c.Add("delegation binds principal and agent", all(
		withConsequence(all(
			same("principal", "the grant", g.payload.Get("principal"), "the receipt", c.signed.Get("principal", "id")),
			same("agent", "the grant", g.payload.Get("agent"), "the receipt", c.signed.Get("agent", "id")),
		), "the grant was made for someone else"),
		oneOf(c.signed, "principal.provenance", "attested"),
		g.chain[0].signedAs("principal", g.signer, c.signed.Get("principal", "keyid")),
	))
	at, from, until := c.signed.Get("timestamp"), g.payload.Get("issuedAt"), g.payload.Get("expiresAt")
	c.Add("delegation valid at receipt time", when(timeMatters, need(notAfter(from, at) && notAfter(at, until),
		"the call was made at %s, but the grant runs from %s to %s", show(at), show(from), show(until))))
	tool := c.signed.Get("tool", "name")
	scopes, _ := stringList(g.payload.Get("scopes"))
	c.Add("executed tool within delegated scope", when(scopeMatters, need(slices.Contains(scopes, tool.Text()),
		"the tool is %s, but the grant allows only %s", show(tool), show(g.payload.Get("scopes")))))
}

// grant is the last link of a chain of grants.
type grant struct {
	envelope
	// chain starts at the grant that the principal signed.
	chain []envelope
	// signer is the principal's key id, or empty if no principal key was given.
	signer string
}

func (g grant) detail() string { return "signed by " + printable.Short(g.signer) }

func (c *checker) openGrant() (grant, error) {
	if !c.has("delegation") {
		return grant{}, errNoGrant
	}
	g := grant{envelope: readEnvelope(c.signed.Get("delegation", "envelope"))}
	g.chain = []envelope{g.envelope}
	for g.chain[0].payload.Get("parent").Exists() {
		if len(g.chain) == maxGrantChain {
			return g, fmt.Errorf("the chain has more than the %d grants allowed", maxGrantChain)
		}
		g.chain = slices.Insert(g.chain, 0, readEnvelope(g.chain[0].payload.Get("parent")))
	}
	var err error
	g.signer, err = g.chain[0].open("principal", c.options.PrincipalKeys)
	err = all(err, grantShape(g.chain[0]))
	for i := 1; i < len(g.chain); i++ {
		err = all(err, within(fmt.Sprintf("grant %d of %d", i+1, len(g.chain)), checkSubgrant(g.chain[i], g.chain[i-1].payload)))
	}
	return g, err
}

func grantShape(e envelope) error {
	p := e.payload
	isScopes := func(v jsjson.Value) bool {
		scopes, _ := stringList(v)
		return len(scopes) > 0 && !slices.Contains(scopes, "")
	}
	return cmp.Or(e.hasType(delegationType), within("the grant is malformed", cmp.Or(
		oneOf(p, "version", "0.1"),
		each(p, isName, "a name", "principal", "agent"),
		each(p, isScopes, "a list of tool names", "scopes"),
		each(p, isTime, "a time", "issuedAt", "expiresAt"),
		each(p, optional(isName), "a key", "agentKey"),
		agentOwnsKey(p),
	)))
}

// checkSubgrant checks that the parent's agent passed on no more than it was given.
func checkSubgrant(child envelope, parent jsjson.Value) error {
	key, err := checkpoint.ParsePublicKey([]byte(parent.Get("agentKey").Text()))
	if err != nil {
		return errors.New("its parent names no usable agentKey, so that agent may not delegate")
	}
	if _, err := child.open("delegating agent's", []checkpoint.PublicKey{key}); err != nil {
		return err
	}
	p := child.payload
	scopes, _ := stringList(p.Get("scopes"))
	parentScopes, _ := stringList(parent.Get("scopes"))
	held := setOf(parentScopes)
	return cmp.Or(
		grantShape(child),
		same("principal", "it", p.Get("principal"), "its parent", parent.Get("principal")),
		need(!slices.ContainsFunc(scopes, func(scope string) bool { return !held[scope] }),
			"it allows %s, but its parent only %s", show(p.Get("scopes")), show(parent.Get("scopes"))),
		need(notAfter(parent.Get("issuedAt"), p.Get("issuedAt")) && notAfter(p.Get("expiresAt"), parent.Get("expiresAt")),
			"it starts before its parent or ends after it"),
	)
}

// agentOwnsKey checks an agent that is named by its key.
func agentOwnsKey(p jsjson.Value) error {
	agent := p.Get("agent")
	if !strings.HasPrefix(agent.Text(), didKeyPrefix) {
		return nil
	}
	named, ok := parseDIDKey(agent.Text())
	stated, err := checkpoint.ParsePublicKey([]byte(p.Get("agentKey").Text()))
	return cmp.Or(
		need(ok, "the agent %s is not the did:key of an Ed25519 key", show(agent)),
		need(!p.Get("agentKey").Exists() || err == nil && stated == named, "the agent's did:key and agentKey are different keys"),
	)
}

const didKeyPrefix = "did:key:"

// parseDIDKey reads "z", then in base58btc the bytes ed 01 and an Ed25519 key.
func parseDIDKey(did string) (key checkpoint.PublicKey, ok bool) {
	digits, ok := strings.CutPrefix(did, didKeyPrefix+"z")
	if !ok || len(did) > 100 {
		return key, false
	}
	decoded, _ := base58.Decode(digits) // an error leaves no prefix
	raw, ok := bytes.CutPrefix(decoded, []byte{0xed, 0x01})
	if !ok || len(raw) != len(key) {
		return key, false
	}
	return checkpoint.PublicKey(raw), true
}
