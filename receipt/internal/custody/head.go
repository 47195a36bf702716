package custody

import (
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// head is a bundle's tree head, checked under the caller's trust.
type head struct {
	checkpoint.Head
	leaf  format.Leaf
	trust format.HeadTrust
	// err is the verdict on the signature and the type.
	err error
	// opened reports that Head was read, and that its signature did not fail.
	opened bool
	// signer is empty when no key was given. byLog tells a log's key from an issuer's.
	signer string
	byLog  bool
}

func (c *checker) openHead(b *bundle) head {
	h := head{leaf: b.leaf, trust: format.HeadTrust{AllowIssuer: true}, err: b.proofErr}
	if h.err != nil {
		return h
	}
	if c.options.TrustHead != nil {
		h.trust = c.options.TrustHead(b.leaf)
	}
	if h.trust.Refusal != nil {
		h.err = h.trust.Refusal
		return h
	}
	signed := envelope{dsse: b.leaf.Proof.TreeHead}
	retyped := signed.dsse
	retyped.PayloadType = checkpoint.HeadType // a wrong type fails one check, and hides no other
	var unreadable error
	h.Head, unreadable = retyped.UnverifiedHead()
	err := all(c.findSigner(&h, signed), unreadable)
	h.opened, h.err = !format.Failed(err), all(err, signed.hasType(checkpoint.HeadType))
	return h
}

// findSigner checks a head's signature. An issuer's key never counts for a log that the caller named.
func (c *checker) findSigner(h *head, signed envelope) error {
	trust := h.trust
	issuerMay := trust.AllowIssuer && trust.LogID == ""
	if trust.LocalLog {
		issuerMay = trust.AllowIssuer && h.LogID == ""
	}
	keys := trust.LogKeys
	if issuerMay {
		keys = slices.Concat(keys, c.options.IssuerKeys)
	}
	_, key, err := signed.dsse.Open(keys...)
	switch {
	case err == nil:
		h.signer, h.byLog = key.ID(), slices.Contains(trust.LogKeys, key)
		return need(!h.byLog || !c.isIssuerKey(h.signer), "the log's key is also an issuer's key, so its head is no independent evidence")
	case !errors.Is(err, checkpoint.ErrUnknownSigner):
		return fmt.Errorf("%w: the head was changed after it was signed, or never signed with that key", err)
	case !signed.namesAKey():
		return errNoKeyID
	case issuerMay && len(c.options.IssuerKeys) == 0:
		return format.NoKey("issuer")
	}
	logNamed := len(trust.LogKeys) > 0 || trust.LogID != "" || trust.LocalLog
	switch byIssuer := slices.ContainsFunc(signed.dsse.Signatures, func(s checkpoint.Signature) bool { return c.isIssuerKey(s.KeyID) }); {
	case byIssuer && logNamed && !issuerMay:
		return errors.New("the head carries the issuer's signature and not the log's, so it proves nothing about the log")
	case len(keys) == 0:
		return format.Unchecked("no log key is trusted: none was given, or the log has failed a check")
	case len(trust.LogKeys) == 0 && h.LogID != "":
		return fmt.Errorf("%w: the head names log %.100q, whose key was not given", err, h.LogID)
	}
	return fmt.Errorf("%w: the head was signed with some other key, so nothing shows that the receipt was logged", err)
}

func (c *checker) isIssuerKey(id string) bool {
	return id == c.signed.Get("issuer", "keyid").Text() ||
		slices.ContainsFunc(c.options.IssuerKeys, func(key checkpoint.PublicKey) bool { return key.ID() == id })
}

func (c *checker) log() {
	if !c.signedHead("", c.head) {
		return
	}
	size := c.head.leaf.Proof.Inclusion.TreeSize
	c.Add("tree head matches inclusion proof size", need(size == c.head.Tree.Size,
		"the head is of %d leaves but the proof is for %d, so they do not belong together", c.head.Tree.Size, size))
	c.inclusion("", c.head)
	c.logFile()
}

// signedHead adds the checks of who signed a head, and reports whether it opened.
func (c *checker) signedHead(prefix string, h head) bool {
	detail := "issuer key " + printable.Short(h.signer)
	if h.byLog {
		detail = "log key " + printable.Short(h.signer)
	} else if h.trust.LocalLog {
		detail += "; its local log is the issuer's word"
	}
	c.AddWith(prefix+"tree head signature", detail, h.err)
	if h.opened && h.trust.LogID != "" && !h.trust.LocalLog {
		c.AddWith(prefix+"tree head names the expected log", "log "+h.LogID, all(
			need(h.LogID != "", "tree head names no log"),
			need(h.LogID == h.trust.LogID, "log %.200s, not the expected %s", h.LogID, h.trust.LogID),
		))
	}
	return h.opened
}

func (c *checker) inclusion(prefix string, h head) {
	proof := h.leaf.Proof.Inclusion
	detail := fmt.Sprintf("leaf %d of %d, root %s", proof.LeafIndex, proof.TreeSize, printable.Short(h.Tree.Root.String()))
	c.AddWith(prefix+"log inclusion proof", detail, withConsequence(h.Tree.VerifyInclusion(h.leaf.Hash, proof), "it does not show that this was logged"))
}

func (c *checker) logFile() {
	if c.options.LogFile == nil {
		return
	}
	tree, err := c.options.LogFile.Tree(c.head.Tree.Size)
	c.AddWith("log file root matches tree head", "recomputed "+printable.Short(tree.Root.String()), all(err, need(tree == c.head.Tree,
		"the file gives %v, but the head says %v, so the file was changed or is another log's", tree, c.head.Tree)))
}

// loggedAfter checks that the receipt's leaf follows an earlier one in the same log.
func (c *checker) loggedAfter(name string, earlier head) (detail string, err error) {
	if earlier.leaf.Proof == nil {
		return "", earlier.err
	}
	first, second := earlier.leaf.Proof.Inclusion, c.head.leaf.Proof.Inclusion
	detail = fmt.Sprintf("leaf %d, then leaf %d", first.LeafIndex, second.LeafIndex)
	if !earlier.byLog || !c.head.byLog || earlier.trust.LocalLog || c.head.trust.LocalLog {
		detail += "; this order is the issuer's word"
	}
	return detail, all(
		when(earlier.opened && c.head.opened, all(
			need(earlier.LogID == c.head.LogID, "the %s is in log %.100q and the receipt in %.100q, so their indexes show no order", name, earlier.LogID, c.head.LogID),
			need(earlier.Tree.Size != c.head.Tree.Size || earlier.Tree == c.head.Tree, "the two heads give different roots for one size, so they are not of one history"),
		)),
		need(first.LeafIndex < second.LeafIndex && first.TreeSize <= second.TreeSize,
			"the %s is leaf %d of %d and the receipt leaf %d of %d, so it was not logged first", name, first.LeafIndex, first.TreeSize, second.LeafIndex, second.TreeSize),
	)
}
