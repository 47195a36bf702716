package custody

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// stripeTolerance is how far a webhook's time may lie from the receipt's.
const stripeTolerance = 300 * time.Second

func (c *checker) upstream() {
	if !c.ran() || !c.signed.Get("execution", "upstream").Exists() {
		return
	}
	byProvider := c.signed.Get("execution", "upstream", "provider").Exists()
	evidence, result := c.capture.restored.Get("execution", "upstream"), c.capture.restored.Get("execution", "result")
	switch {
	case byProvider && c.options.StripeSecret == "" && c.options.GitHubSecret == "":
		c.Remark("the receipt carries a provider's webhook delivery, which was not checked: no provider secret was given")
	case !byProvider && len(c.options.UpstreamKeys) == 0:
		c.Remark("the receipt carries the upstream's signature on the result, which was not checked: no upstream key was given")
	case c.capture.resultHidden() || c.capture.part("execution", "result").problem() != nil:
		c.AddWith("upstream signature not checked", committedPrefix+"the result that it covers is withheld", nil)
	case byProvider && c.deliveryHidden(evidence):
		c.AddWith("upstream signature not checked", committedPrefix+"the delivery is withheld", nil)
	case byProvider:
		c.AddWith("upstream signature (provider secret)", evidence.Get("provider").Text(), c.checkDelivery(evidence, result))
	default:
		attestation := readEnvelope(evidence.Get("envelope"))
		signer, err := c.attests(attestation, c.signed.Get("tool", "name"))
		content := jsjson.Object(
			jsjson.Member{Name: "content", Value: result.Get("content")},
			jsjson.Member{Name: "isError", Value: jsjson.Bool(result.Get("isError").IsTrue())},
		)
		c.AddWith("upstream signature (upstream key)", signer, all(
			need(!c.capture.part("execution", "upstream").missing() || attestation.shapeErr == nil,
				"the upstream's envelope is withheld although the result is not: give the disclosure or the capture key"),
			err, attestsContent(attestation, content),
		))
	}
}

// attests checks that an upstream signed e for this receipt and tool, and names the signer.
func (c *checker) attests(e envelope, tool jsjson.Value) (detail string, err error) {
	signer, err := e.open("upstream", c.options.UpstreamKeys)
	return "signed by " + printable.Short(signer), all(err, e.hasType(upstreamType), withConsequence(all(
		same("receipt id", "the attestation", e.payload.Get("receiptId"), "the receipt", c.signed.Get("receiptId")),
		same("tool", "the attestation", e.payload.Get("tool"), "the receipt", tool),
	), "the upstream signed for another call"))
}

func attestsContent(e envelope, content jsjson.Value) error {
	return withConsequence(
		same("content's digest", "the attestation", e.payload.Get("contentDigest"), "the receipt", jsjson.String(content.Digest(nil))),
		"the receipt does not hold what the upstream answered")
}

func (c *checker) deliveryHidden(evidence jsjson.Value) bool {
	for _, name := range []string{"rawBody", "signature", "bind"} {
		inRest := !evidence.Get(name).Exists() && c.capture.part("execution", "upstream", restMember).missing()
		if inRest || c.capture.part("execution", "upstream", name).missing() {
			return true
		}
	}
	return false
}

func (c *checker) checkDelivery(delivery, result jsjson.Value) error {
	if err := texts(delivery, "rawBody", "signature", "bind"); err != nil {
		return within("the delivery is malformed", err)
	}
	body, signature := jsjson.WellFormed(delivery.Get("rawBody").Text()), delivery.Get("signature").Text()
	var err error
	switch provider := delivery.Get("provider"); provider.Text() {
	case "stripe-webhook":
		err = c.signedByStripe(body, signature)
	case "github-delivery":
		mac, prefixed := strings.CutPrefix(signature, "sha256=")
		err = all(need(prefixed, "the delivery's signature does not start with sha256="), checkHMAC("GitHub", c.options.GitHubSecret, body, mac))
	default:
		err = fmt.Errorf("the delivery is from %s, a provider whose signatures are not known here", show(provider))
	}
	return all(err, deliveryMatchesResult(body, delivery.Get("bind"), result))
}

func (c *checker) signedByStripe(body, signature string) error {
	fields := map[string]string{}
	for field := range strings.SplitSeq(signature, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	seconds, err := strconv.ParseInt(fields["t"], 10, 48)
	stated, isTime := parseTime(c.signed.Get("timestamp"))
	return all(
		need(err == nil, "the delivery's signature has no time (t=)"),
		checkHMAC("Stripe", c.options.StripeSecret, fields["t"]+"."+body, fields["v1"]),
		need(isTime && stated.Sub(time.Unix(seconds, 0)).Abs() <= stripeTolerance,
			"the delivery was signed more than %v from the receipt's time, so it may belong to another call", stripeTolerance),
	)
}

func checkHMAC(provider, secret, message, macHex string) error {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(message))
	stated, err := hex.DecodeString(macHex)
	return all(
		need(secret != "", "the delivery is from %s, but the secret given is another provider's", provider),
		need(err == nil && hmac.Equal(stated, mac.Sum(nil)), "the delivery was changed, or was not signed with this %s secret", provider),
	)
}

// deliveryMatchesResult checks that the result mentions the value which the delivery has at bind.
func deliveryMatchesResult(body string, bind, result jsjson.Value) error {
	event, err := jsjson.Parse(body)
	if err != nil {
		return within("the delivery's body is not JSON", err)
	}
	value := atDotted(event, bind.Text())
	text := strings.TrimSuffix(strings.TrimPrefix(value.String(), `"`), `"`)
	return all(
		need(text != "" && !value.IsNull(), "the delivery has no value at %s to tie it to the result", show(bind)),
		need(strings.Contains(result.String(), text), "the delivery is about %s, which the result does not mention, so it may belong to another call", show(value)),
	)
}

func (c *checker) attestedFact(name string) {
	check := "fact " + name + " signature (upstream key)"
	fact, value := c.capture.restored.Get("facts", name), c.capture.part("facts", name, "value")
	if c.capture.part("facts", name, "attestation").missing() {
		c.Add(check, format.Unchecked("the upstream's attestation is withheld"))
		return
	}
	attestation := readEnvelope(fact.Get("attestation"))
	signer, err := c.attests(attestation, c.signed.Get("facts", name, "tool"))
	c.AddWith(check, cmp.Or(value.detail(), signer), all(
		value.problem(), err, when(!value.missing(), attestsContent(attestation, fact.Get("value"))),
	))
}
