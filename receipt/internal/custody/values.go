package custody

import (
	"cmp"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

func (r *run) disclosureID() {
	if id := format.Disclosed(r.options.Disclosure).Get("receiptId"); id.Exists() {
		r.Add("disclosure names this receipt", same("receipt id", "the disclosure", id, "the receipt", r.signed.Get("receiptId")))
	}
}

func (r *run) arguments() {
	args, stated := r.capture.cover("request", "args"), r.signed.Get("request", "argsDigest")
	subject := r.bundle.payload.Get("subject").Index(0).Get("digest", "sha256")
	r.AddWith("request args digest", args.detail(), all(
		args.problem(),
		same("arguments' digest", "the statement's subject", subject, "the request", stated),
		args.digestsTo(stated, r.capture.restored.Get("request", "args"), "request.args"),
	))
}

func (r *run) result() {
	if !r.ran() {
		return
	}
	result, execution := r.capture.cover("execution", "result"), r.capture.restored.Get("execution")
	r.AddWith("execution result digest", result.detail(), all(
		result.problem(),
		need(execution.Get("result").Exists(), "the call ran, but the receipt has no result"),
		result.digestsTo(execution.Get("resultDigest"), execution.Get("result"), "execution.result"),
	))
}

// digestsTo passes when some of the value is missing, since the rest says nothing of its digest.
func (p part) digestsTo(stated, value jsjson.Value, name string) error {
	if p.missing() {
		return nil
	}
	digest := value.Digest(p.salt())
	return need(digest == stated.Text(), "%s digests to %s, but the receipt states %s, so it is not the value that was digested", name, digest, show(stated))
}

func (r *run) facts() {
	for _, fact := range r.signed.Get("facts").Members() {
		for _, member := range []string{"value", "args"} {
			if p := r.capture.cover("facts", fact.Name, member); len(p) > 0 {
				r.AddWith("fact "+fact.Name+" "+member, p.detail(), p.problem())
			}
		}
		if fact.Value.Get("provenance").Text() == "attested" {
			r.attestedFact(fact.Name)
		}
	}
}

func (r *run) attestedFact(name string) {
	check := "fact " + name + " signature (upstream key)"
	fact, value := r.capture.restored.Get("facts", name), r.capture.part("facts", name, "value")
	if r.capture.part("facts", name, "attestation").missing() {
		r.Add(check, format.Unchecked("the upstream's attestation is withheld"))
		return
	}
	attestation := readEnvelope(fact.Get("attestation"))
	signer, err := r.attests(attestation, r.signed.Get("facts", name, "tool"))
	r.AddWith(check, cmp.Or(value.detail(), signer), all(
		value.problem(), err, when(!value.missing(), attestsContent(attestation, fact.Get("value"))),
	))
}

func (r *run) otherWithheld() {
	for _, w := range r.capture.all {
		if !w.covered {
			r.AddWith("withheld "+w.path.String(), part{w}.detail(), w.problem)
		}
	}
}
