package custody

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// Issuer kinds.
const (
	gateway  = "gateway"
	sdk      = "sdk"
	door     = "door"
	egress   = "egress"
	guardian = "guardian"
)

// kindProves has an entry for each known kind of issuer.
var kindProves = map[string]string{
	gateway:  "it stood between the agent and the tool, and saw the call itself",
	sdk:      "it ran inside the agent's process, so every field is the agent's own word",
	door:     "it stood in front of the service and decided on the request as it arrived",
	egress:   "it saw where the agent connected, not what was sent",
	guardian: "it decided on the call, but did not see whether the agent obeyed",
}

func (c *checker) issuer() {
	kind := c.signed.Get("issuer", "kind")
	detail := kind.Text()
	if framework := c.signed.Get("issuer", "framework").Text(); framework != "" {
		detail += " / " + framework
	}
	c.AddWith("issuer kind is known", detail, need(kindProves[kind.Text()] != "",
		"the issuer's kind is %s, whose rules are not known here", show(kind)))
	c.Add("issuer keyid matches signer", c.bundle.signedAs("issuer", c.signer, c.signed.Get("issuer", "keyid")))
}

func (c *checker) strictMode() {
	if !c.options.RequireStrict {
		return
	}
	c.strictGateway()
	c.Add("strict: call precommitted before forwarding", need(!c.forwarded() || c.has("authorization") || c.has("reconciliation"),
		"the call was forwarded with no authorization logged before it"))
}

func (c *checker) strictGateway() {
	c.Add("strict mode in force", all(
		c.issuedByGateway(),
		need(c.signed.Get("issuer", "strict").IsTrue(), "the gateway does not say that it ran in strict mode"),
	))
}

func (c *checker) issuedByGateway() error {
	return need(c.kind() == gateway, "the issuer's kind is %s, not gateway", show(c.signed.Get("issuer", "kind")))
}

func (c *checker) rulesOfKind() {
	if c.kind() == gateway {
		c.Add("gateway receipt carries a delegation", when(!c.has("delegation"), errNoGrant))
	}
	if c.kind() == sdk || kindProves[c.kind()] == "" {
		return
	}
	c.Add(c.kind()+" receipt carries a policy decision", need(c.signed.Get("policy").IsObject(), "there is none, so nothing shows that the call was judged"))
	switch {
	case c.kind() == door && c.signed.Get("issuer", "framework").Text() == "authz":
		c.Add("door authz decided, relayed nothing", c.onlyDecided())
	case c.kind() == guardian:
		c.Add("guardian decided, executed nothing", c.onlyDecided())
	case c.kind() == egress:
		c.egress()
	}
}

func (c *checker) onlyDecided() error {
	decision := c.signed.Get("policy", "decision")
	return need(decision.Text() == "allow" && c.status() == "withheld" || decision.Text() == "deny" && c.status() == "denied",
		"the decision is %s and the status %s, but this issuer only decides: an allow must be withheld, and a deny denied", show(decision), c.status())
}

func (c *checker) egress() {
	destination := c.capture.restored.Get("facts", "destination", "value")
	host, port, tool := destination.Get("host"), destination.Get("port"), c.signed.Get("tool", "name")
	c.Add("egress destination observed", all(
		oneOf(c.signed, "tool.provenance", "observed"),
		oneOf(c.signed, "facts.destination.provenance", "observed"),
		need(host.IsString() && port.IsNumber() && tool.Text() == net.JoinHostPort(host.Text(), port.String()),
			"the tool is named %s, but the destination seen was %s", show(tool), show(destination)),
	))
	c.Add("egress relayed only for a checked agent", need(!c.forwarded() || c.signed.Get("agent", "provenance").Text() == "observed",
		"the connection was relayed for an agent whose identity was not checked"))
	c.Add("egress open committed before relaying", need(!c.forwarded() || c.has("authorization"),
		"the connection was relayed with no authorization logged before it"))
	c.Add("egress peer matches the destination", when(c.ran(), c.peerFits(host.Text())))
}

func (c *checker) peerFits(host string) error {
	stated := c.capture.restored.Get("execution", "result", "peer")
	if !stated.IsString() && c.capture.resultHidden() {
		return format.Unchecked("the peer's address is withheld")
	}
	peer, err := netip.ParseAddr(stated.Text())
	if err != nil {
		return fmt.Errorf("the result's peer is %s, not an IP address", show(stated))
	}
	peer = peer.Unmap().WithZone("")
	if literal, err := netip.ParseAddr(host); err == nil {
		return need(literal.Unmap().WithZone("") == peer, "the agent asked for %s, but was connected to %s", literal, peer)
	}
	return need(!isInternal(peer), "the host name led to %s, an internal address", peer)
}

// reservedRanges are not public, although netip counts them as global unicast.
var reservedRanges = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("240.0.0.0/4"),
}

func isInternal(addr netip.Addr) bool {
	return !addr.IsGlobalUnicast() || addr.IsPrivate() ||
		slices.ContainsFunc(reservedRanges, func(p netip.Prefix) bool { return p.Contains(addr) })
}
