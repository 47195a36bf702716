package verify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

// subject is one item on its way to a verdict.
type subject struct {
	Report
	item receipt.Item

	// log is who must have signed this item's heads.
	log client.Identity
	// heads are those of the log's that came with the item or its stored proofs.
	heads []checkpoint.SignedHead
	// places has an entry for each of the item's leaves.
	places []place
	// signer is the key of the first proof at hand that holds; zero if the log had to be asked.
	signer checkpoint.PublicKey
	// slice says that the item, a chain, need not be whole, and unlogged how many
	// of its newest receipts the log does not have yet.
	slice    bool
	unlogged int
	// blur says why Timing may be later than the moment of logging.
	blur blur
	// unanchored has, for a leaf, the handover of the retired key that alone vouches for it.
	unanchored map[checkpoint.Hash]*checkpoint.Handover
	// wantsLog is false when the checks so far leave nothing to ask the log.
	wantsLog bool
}

func (s *subject) own() receipt.Leaf { return s.item.Leaves[len(s.item.Leaves)-1] }

func (s *subject) plain() bool { return s.Format == receipt.Plain }

func (s *subject) add(name, detail string, cause error) {
	s.Checks = append(s.Checks, outcome(name, detail, cause))
}

func (s *subject) leaveUnchecked(name, why string) {
	s.Checks = append(s.Checks, receipt.Check{Name: name, Status: receipt.NotChecked, Detail: printable.Line(why)})
}

func (s *subject) note(format string, args ...any) {
	s.Remarks = append(s.Remarks, printable.Line(fmt.Sprintf(format, args...)))
}

// checkOffline runs the item's own checks, and those of the proofs that are at hand.
func (v *verifier) checkOffline(s *subject) {
	options := v.options
	options.Slice = s.slice
	var keyFault []receipt.Check
	if v.log != nil {
		s.log = v.identityFor(s.own())
		keyFault = v.log.followRemembered(s)
		options.TrustHead = func(leaf receipt.Leaf) receipt.HeadTrust {
			return headTrust(s.log, options.IssuerKeys, leaf.Proof.TreeHead)
		}
	}
	s.Result = s.item.Check(options)
	s.Checks = append(s.Checks, keyFault...)
	if s.plain() && (len(options.IssuerKeys) > 0 || options.RequireStrict) {
		s.add(checkIsReceipt, "", errors.New("it is in no known receipt format, so no issuer vouches for it. "+
			"To check only that it is logged, leave out the issuer's key"))
	}
	switch {
	case s.Status() == receipt.Fail && s.Statement == nil: // a check stopped the run
	case v.log == nil:
		s.withoutLog()
	case len(s.log.Keys) > 0:
		s.wantsLog = s.takeCarriedProofs(options.IssuerKeys)
		if v.proofs != "" {
			v.takeStoredProofs(s)
		}
	}
}

func (s *subject) withoutLog() {
	if s.plain() {
		s.Err = fmt.Errorf("%s is no receipt, so only a log can vouch for it: give --log-url, or --proofs and --log-key", s.Path)
	} else if s.Chain != nil {
		s.note("without a log, a chain whose tail was cut or signed again looks the same: give --log-url")
	} else if proof := s.own().Proof; proof != nil {
		if head, err := proof.TreeHead.UnverifiedHead(); err == nil && head.LogID != "" {
			s.note("the tree head names %s. To check it against that log, give --log-url or --log-key", logName(head.LogID))
		}
	}
}

// identityFor fills in a log id that was left open with the one that the leaf's
// evidence names, so that all heads of one receipt must still be of one log.
func (v *verifier) identityFor(own receipt.Leaf) client.Identity {
	identity := v.log.identity
	if len(v.log.others) > 0 {
		return v.policyLogFor(own)
	}
	if !v.log.anyID() {
		return identity
	}
	if own.Proof != nil {
		if head, _, err := own.Proof.TreeHead.OpenHead(v.log.keysInReach()...); err == nil {
			identity.LogID = head.LogID
			return identity
		}
	}
	if v.proofs != "" {
		if stored, err := v.proofs.Read(own.Hash); err == nil {
			head, _ := stored.Checkpoint.UnverifiedHead() // reading has parsed it
			identity.LogID = head.LogID
		}
	}
	return identity
}

// policyLogFor returns the log that the leaf's evidence claims to be of, or else the policy's first.
func (v *verifier) policyLogFor(own receipt.Leaf) client.Identity {
	var claimed checkpoint.Head
	if own.Proof != nil {
		claimed, _ = own.Proof.TreeHead.UnverifiedHead() // what cannot be read fails later
	}
	if claimed.LogID == "" && v.proofs != "" {
		stored, _ := v.proofs.Read(own.Hash)
		claimed, _ = stored.Checkpoint.UnverifiedHead()
	}
	if at := slices.IndexFunc(v.log.others, func(log client.Identity) bool { return log.LogID == claimed.LogID }); at >= 0 {
		return v.log.others[at]
	}
	return v.log.identity
}

func (s *subject) conclude() {
	switch status := s.Status(); {
	case status == receipt.Fail:
		s.Verdict, s.Err, s.Basis = NotVerified, nil, Basis{}
		return
	case s.Err != nil:
		return
	case status != receipt.Pass:
		s.Verdict = PartlyChecked
	case s.plain():
		s.Verdict = Logged
	default:
		s.Verdict = Verified
	}
	s.Basis.Issuer = s.SignatureVerified
}
