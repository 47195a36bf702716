package custody

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// kindProves has an entry for each known kind of issuer.
var kindProves = map[string]string{
	gateway:  "it stood between the agent and the tool, and saw the call itself",
	sdk:      "it ran inside the agent's process, so every field is the agent's own word",
	door:     "it stood in front of the service and decided on the request as it arrived",
	egress:   "it saw where the agent connected, not what was sent",
	guardian: "it decided on the call, but did not see whether the agent obeyed",
}

func (r *checker) rulesOfKind() {
	if r.kind() == gateway {
		r.Add("gateway receipt carries a delegation", when(!r.has("delegation"), errNoGrant))
	}
	if r.kind() == sdk || kindProves[r.kind()] == "" {
		return
	}
	r.Add(r.kind()+" receipt carries a policy decision", need(r.signed.Get("policy").IsObject(), "there is none, so nothing shows that the call was judged"))
	switch {
	case r.kind() == door && r.signed.Get("issuer", "framework").Text() == "authz":
		r.Add("door authz decided, relayed nothing", r.onlyDecided())
	case r.kind() == guardian:
		r.Add("guardian decided, executed nothing", r.onlyDecided())
	case r.kind() == egress:
		r.egress()
	}
}

func (r *checker) onlyDecided() error {
	decision := r.signed.Get("policy", "decision")
	return need(decision.Text() == "allow" && r.status() == "withheld" || decision.Text() == "deny" && r.status() == "denied",
		"the decision is %s and the status %s, but this issuer only decides: an allow must be withheld, and a deny denied", show(decision), r.status())
}

func (r *checker) egress() {
	destination := r.capture.restored.Get("facts", "destination", "value")
	host, port, tool := destination.Get("host"), destination.Get("port"), r.signed.Get("tool", "name")
	r.Add("egress destination observed", all(
		oneOf(r.signed, "tool.provenance", "observed"),
		oneOf(r.signed, "facts.destination.provenance", "observed"),
		need(host.IsString() && port.IsNumber() && tool.Text() == net.JoinHostPort(host.Text(), port.String()),
			"the tool is named %s, but the destination seen was %s", show(tool), show(destination)),
	))
	r.Add("egress relayed only for a checked agent", need(!r.forwarded() || r.signed.Get("agent", "provenance").Text() == "observed",
		"the connection was relayed for an agent whose identity was not checked"))
	r.Add("egress open committed before relaying", need(!r.forwarded() || r.has("authorization"),
		"the connection was relayed with no authorization logged before it"))
	r.Add("egress peer matches the destination", when(r.ran(), r.peerFits(host.Text())))
}

func (r *checker) peerFits(host string) error {
	stated := r.capture.restored.Get("execution", "result", "peer")
	if !stated.IsString() && r.capture.resultHidden() {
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
