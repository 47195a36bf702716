package receipt_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
)

// step changes a fixture. A scenario is a list of them.
type step func(*fixture)

func steps(list ...step) step {
	return func(f *fixture) {
		for _, s := range list {
			s(f)
		}
	}
}

func set(path string, value any) step { return func(f *fixture) { f.predicate.Set(path, value) } }
func drop(paths ...string) step       { return func(f *fixture) { f.predicate.Delete(paths...) } }
func hide(path string) step           { return func(f *fixture) { f.withhold(path, false) } }

func setTime(path string, offset time.Duration) step {
	return func(f *fixture) { f.predicate.Set(path, f.At(offset)) }
}

func inAuthorization(path string, value any) step {
	return func(f *fixture) { f.editAuthorization = func(p object) { p.Set(path, value) } }
}

func inBundle(edit func(*fixture, *custodytest.Bundle)) step {
	return func(f *fixture) { f.editBundle = func(b *custodytest.Bundle) { edit(f, b) } }
}

func inPrecommit(edit func(*fixture, *custodytest.Bundle)) step {
	return func(f *fixture) { f.editPrecommit = func(b *custodytest.Bundle) { edit(f, b) } }
}

// misdisclose discloses another value at path than was committed to.
func misdisclose(path string) step {
	return func(f *fixture) {
		f.disclosure.Set(path+".value", object{"other": true})
		f.disclose()
	}
}

func status(name string) step {
	return set("execution", object{"status": name, "reason": "synthetic", "provenance": "observed"})
}

func sdk(*fixture)           {}
func precommit(f *fixture)   { f.precommit = true }
func alone(f *fixture)       { f.precommit, f.alone = true, true }
func disclose(f *fixture)    { f.disclose() }
func decrypt(f *fixture)     { f.options.CaptureKey = &f.captureKey }
func noIssuerKey(f *fixture) { f.options.IssuerKeys = nil }

func hideArgs(f *fixture) {
	f.withholdFrom("request.args", true, []string{"order", "$rest"}, "currency")
}

func hideResult(f *fixture) { f.withholdFrom("execution.result", false, []string{"$rest"}, "content") }

func gateway(f *fixture) {
	f.predicate, f.options.PrincipalKeys = f.Gateway(), public(f.Principal)
}

func strict(f *fixture) {
	f.predicate.Set("issuer.strict", true)
	f.options.RequireStrict = true
}

func kind(name string) step {
	return func(f *fixture) { f.predicate.Set("issuer.kind", name).Set("policy", f.Gateway()["policy"]) }
}

func egressTo(host, name, peer string) step {
	return func(f *fixture) {
		kind("egress")(f)
		result := object{"peer": peer}
		f.precommit = true
		f.predicate.Set("tool", object{"name": name, "provenance": "observed"}).Set("agent.provenance", "observed").
			Set("facts.destination", object{"tool": "connect", "value": object{"host": host, "port": 443}, "provenance": "observed"}).
			Set("execution.result", result).Set("execution.resultDigest", custodytest.Digest(result, nil))
	}
}

var egress = egressTo("api.example.com", "api.example.com:443", "203.0.113.7")

func remoteLog(f *fixture) {
	f.useLog(checkpoint.GenerateKey(), "example.com/log")
	f.trust(receipt.HeadTrust{LogKeys: public(f.log.Key), LogID: f.log.ID})
}

func withLogFile(f *fixture) {
	f.editBundle = func(*custodytest.Bundle) { f.giveLogFile(f.log.Leaves...) }
}

func grant(path string, value any) step {
	return func(f *fixture) {
		f.predicate.Set("delegation.envelope", custodytest.Sign(f.Principal, custodytest.DelegationType, f.Grant().Set(path, value)))
	}
}

// chain delegates through a number of grants, and changes the last.
func chain(links int, last object) step {
	return func(f *fixture) {
		signer, payload := f.Principal, f.Grant()
		for range links - 1 {
			agent := checkpoint.GenerateKey()
			parent := custodytest.Sign(signer, custodytest.DelegationType, payload.Set("agent", "lead-agent").Set("agentKey", agent.Public()))
			signer, payload = agent, f.Grant().Set("parent", parent)
		}
		for name, value := range last {
			payload[name] = value
		}
		if last["signedByStranger"] != nil {
			signer = checkpoint.GenerateKey()
		}
		f.predicate.Set("delegation.envelope", custodytest.Sign(signer, custodytest.DelegationType, payload))
	}
}

// approval has two people approve the call, with changes to what they sign.
func approval(changes object) step {
	return func(f *fixture) {
		f.approvers = []*checkpoint.PrivateKey{checkpoint.GenerateKey(), checkpoint.GenerateKey()}
		payload := object{
			"version": "0.1", "approvalId": custodytest.NewID(), "principal": "support-team", "agent": "support-agent",
			"tool": "orders.refund", "argsDigest": f.predicate.Get("request.argsDigest"), "amount": 1250, "currency": "EUR",
			"issuedAt": f.At(-time.Minute), "expiresAt": f.At(time.Minute),
		}
		for name, value := range changes {
			payload[name] = value
		}
		signed := custodytest.Sign(f.approvers[0], custodytest.ApprovalType, payload)
		signed.Signatures = append(signed.Signatures, custodytest.Sign(f.approvers[1], custodytest.ApprovalType, payload).Signatures...)
		f.options.ApprovalKeys = public(f.approvers...)
		f.predicate.Set("approval", object{
			"status": "approved", "requiredApprovers": 2, "checkedAt": f.At(time.Second), "consumedAt": f.At(2 * time.Second),
			"approverKeyids": []string{signed.Signatures[0].KeyID, signed.Signatures[1].KeyID}, "envelope": signed, "provenance": "observed",
		})
	}
}

var approved = steps(gateway, approval(nil))

func (f *fixture) attest(tool string, content any) checkpoint.Envelope {
	f.options.UpstreamKeys = public(f.upstream)
	return custodytest.Sign(f.upstream, custodytest.UpstreamType,
		object{"receiptId": f.predicate["receiptId"], "tool": tool, "contentDigest": custodytest.Digest(content, nil)})
}

func attestedFact(f *fixture) {
	value := object{"verified": true}
	f.predicate.Set("facts.customer", object{
		"tool": "customers.lookup", "args": object{"id": "cus_1"}, "value": value, "resultDigest": custodytest.Digest(value, nil),
		"provenance": "attested", "attestation": f.attest("customers.lookup", value),
	})
}

func upstreamSigned(f *fixture) {
	content := object{"content": f.predicate.Get("execution.result.content"), "isError": false}
	f.predicate.Set("execution.upstream", object{"envelope": f.attest("orders.refund", content)})
}

func webhookMAC(message string) string {
	mac := hmac.New(sha256.New, []byte("synthetic secret"))
	mac.Write([]byte(message))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

const webhookBody = `{"data":{"id":"ref_7731","other":"ref_0000","none":null}}`

func stripe(delay time.Duration) step {
	return func(f *fixture) {
		at := f.Now.Add(delay).Unix()
		f.options.StripeSecret = "synthetic secret"
		f.predicate.Set("execution.upstream", object{
			"provider": "stripe-webhook", "rawBody": webhookBody, "bind": "data.id",
			"signature": fmt.Sprintf("t=%d,v1=00,v1=%s", at, webhookMAC(fmt.Sprint(at, ".", webhookBody))),
		})
	}
}

func github(f *fixture) {
	f.options.GitHubSecret = "synthetic secret"
	f.predicate.Set("execution.upstream", object{
		"provider": "github-delivery", "rawBody": webhookBody, "bind": "data.id", "signature": "sha256=" + webhookMAC(webhookBody),
	})
}

var idempotencyKey = custodytest.Digest("a synthetic operation", nil)

func lookup() object {
	return object{
		"tool": "refunds.get", "args": object{"key": idempotencyKey}, "statusPath": "refund.status", "identityPath": "refund.key",
		"confirmed": []string{"succeeded"}, "failed": []string{"canceled"},
	}
}

func operation(f *fixture) {
	gateway(f)
	f.precommit = true
	f.predicate.Set("operation", object{
		"originalReceiptId": f.predicate["receiptId"], "idempotencyKey": idempotencyKey, "lookupDigest": custodytest.Digest(lookup(), nil),
		"status": "submitted", "budget": object{"id": "refunds", "currency": "EUR", "period": "2026-10-18"}, "provenance": "observed",
	})
}

func providerSays(status, key string) step {
	return func(f *fixture) {
		result := object{"content": []object{{"type": "image"}, {"type": "text", "text": fmt.Sprintf(`{"refund":{"status":%q,"key":%q}}`, status, key)}}}
		f.predicate.Set("execution.result", result).Set("execution.resultDigest", custodytest.Digest(result, nil))
	}
}

// reconcile seals the fixture so far, and starts the receipt that settles it a day later.
func reconcile(f *fixture) {
	original := f.seal()
	f.precommit, f.alone, f.editStatement, f.editBundle = false, false, nil, nil
	f.predicate = f.predicate.Clone().Delete("authorization").
		Set("receiptId", custodytest.NewID()).Set("timestamp", f.At(24*time.Hour)).Set("operation.status", "confirmed").
		Set("request.args", lookup()["args"]).Set("request.argsDigest", custodytest.Digest(lookup()["args"], nil)).
		Set("reconciliation", object{"original": custodytest.ToObject(original), "lookup": lookup()})
	providerSays("succeeded", idempotencyKey)(f)
}

var reconciliation = steps(operation, reconcile)
