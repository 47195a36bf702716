package verify

import (
	"fmt"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/receipt"
)

// trusted is whom the verifier trusts. Evidence adds to it only the keys that a
// trusted one has signed over to, or that the verifier has left to first use.
type trusted struct {
	// receipts has the issuers' keys.
	receipts receipt.Options

	// logs are as the verifier named them: none, one, or those that a policy allows.
	logs []trust.Identity
	pin  string
	// anyID says that only a key was named, so any log that it signs for will do.
	anyID bool
	// idFromEvidence says that nothing of the verifier's fixes the log's id: not even a URL that answers for itself.
	idFromEvidence bool
	// anyOfPolicy says that the evidence chooses among a policy's logs.
	anyOfPolicy bool
	// remembered are the handovers, of all logs, that earlier runs saw.
	remembered []checkpoint.Handover
	// settled is nil as long as each receipt may be of another of logs.
	settled *trust.Identity

	// quorum is nil without a policy.
	quorum *trust.Quorum
	policy *checkpoint.Policy
	now    func() time.Time
}

func newTrust(config Config) (t *trusted, err error) {
	log := config.Log
	t = &trusted{receipts: config.Receipts, policy: config.Policy, now: config.Clock.Now}
	if log.Pin != "" {
		if t.pin, err = trust.ParsePin(log.Pin); err != nil {
			return nil, err
		}
	}
	if config.Policy != nil {
		if t.logs, err = (trust.Expected{LogID: log.LogID, Keys: log.Keys, Pin: t.pin}).LogsIn(config.Policy); err != nil {
			return nil, err
		}
	}
	t.anyOfPolicy = len(t.logs) > 1 && log.URL == ""
	if len(t.logs) == 0 && (log.URL != "" || len(log.Keys) > 0 || log.LogID != "" || log.Pin != "") {
		t.logs = []trust.Identity{{LogID: log.LogID, Keys: log.Keys, Source: trust.KeyPinned}}
		t.anyID = log.URL == "" && log.LogID == ""
		url, err := serverurl.Canonical(log.URL)
		t.idFromEvidence = log.LogID == "" && (err != nil || !serverurl.Authentic(url))
	}
	return t, nil
}

// whyAnyHistory says why an absence from log shows nothing: one key signs for all of a server's tenants.
func (t *trusted) whyAnyHistory(log trust.Identity) error {
	switch {
	case t.anyOfPolicy:
		return fmt.Errorf("the evidence is of %s, but another of the policy's logs may hold another history. To choose one, %w", trust.LogName(log.LogID), remedy.NameLogID)
	case t.idFromEvidence && !t.derivesID(log):
		return fmt.Errorf("the evidence is of %s, but no log id was given, and another log under the same key may hold another history. "+
			"If its operator confirms that id, %w", trust.LogName(log.LogID), remedy.NameLogID)
	}
	return nil
}

// derivesID reports that the log's id follows from a named key. One that only a handover
// brings in could have been made to fit the id, and one of several could be another log's.
func (t *trusted) derivesID(log trust.Identity) bool {
	return len(log.Keys) == len(log.Handovers)+1 && slices.ContainsFunc(log.Keys, func(key checkpoint.PublicKey) bool {
		return t.named(key) && key.DefaultLogID() == log.LogID
	})
}

func (t *trusted) namesLog() bool { return len(t.logs) > 0 }

func (t *trusted) needsWitnesses() bool { return t.quorum.NeedsWitnesses() }

// named reports whether the verifier gave this very key.
func (t *trusted) named(key checkpoint.PublicKey) bool {
	if t.pin != "" {
		return t.pin == key.ID()
	}
	return slices.Contains(trust.KeysOf(t.logs), key)
}

// narrow keeps only that one of a policy's logs which has the id.
func (t *trusted) narrow(logID string) {
	if at := slices.IndexFunc(t.logs, func(log trust.Identity) bool { return log.LogID == logID }); at >= 0 {
		t.logs = t.logs[at : at+1]
	}
}

// pinned returns keys, or the one of them that the pin names.
func (t *trusted) pinned(keys []checkpoint.PublicKey) ([]checkpoint.PublicKey, error) {
	if t.pin == "" {
		return keys, nil
	}
	key, err := trust.Expected{Pin: t.pin}.Pinned(keys)
	if err != nil {
		return nil, &fault{check: checkLogKey, cause: err}
	}
	return []checkpoint.PublicKey{key}, nil
}

// withoutSource makes do with the keys that were named, and the handovers that are remembered.
func (t *trusted) withoutSource(stateDir string) (err error) {
	if !t.namesLog() {
		return nil
	}
	named := trust.KeysOf(t.logs)
	if len(named) == 0 {
		return fmt.Errorf("a log id or a pin cannot be checked without the log's key: %w", remedy.NameLog)
	}
	if t.logs[0].Keys, err = t.pinned(t.logs[0].Keys); err != nil {
		return err
	}
	if t.remembered, err = logstate.Handovers(stateDir); err != nil {
		return err
	}
	if err := t.addLogKeys(named); err != nil {
		return err
	}
	for _, handover := range t.remembered {
		log, _ := t.logFor(handover.LogID) // a fault fails the receipts of that log
		t.quorum = t.quorum.Excluding(log.Keys...)
	}
	return t.checkWitnessKeys()
}

// settle makes log the one that every receipt must be of.
func (t *trusted) settle(log trust.Identity) error {
	keys := slices.Concat(trust.KeysOf(t.logs), log.Keys)
	if t.checkApart(keys) == nil {
		t.settled = &log
	}
	return t.addLogKeys(keys)
}

// abandon is for a log that has failed a check before it was settled. No head counts as its.
func (t *trusted) abandon() {
	if t.settled == nil {
		t.settled = &trust.Identity{}
	}
}

// addLogKeys keeps keys of the log from being an issuer's, or counting as a witness's.
func (t *trusted) addLogKeys(keys []checkpoint.PublicKey) (err error) {
	if fault := t.checkApart(keys); fault != nil {
		return fault
	}
	if t.quorum == nil && t.policy != nil {
		if t.quorum, err = trust.NewQuorum(t.policy, t.receipts.IssuerKeys, t.now); err != nil {
			return &fault{check: checkWitnessKeys, cause: err}
		}
	}
	t.quorum = t.quorum.Excluding(keys...)
	return t.checkWitnessKeys()
}

func (t *trusted) checkApart(logKeys []checkpoint.PublicKey) *fault {
	for _, key := range logKeys {
		if slices.Contains(t.receipts.IssuerKeys, key) {
			return &fault{check: checkKeysApart, cause: fmt.Errorf("key %s is both the log's and an issuer's, so the issuer could sign any history "+
				"and the log would add nothing. Give the log a key of its own", trust.KeyName(key))}
		}
	}
	return nil
}

func (t *trusted) checkWitnessKeys() error {
	if t.quorum == nil {
		return nil
	}
	if err := t.quorum.CheckPossible(); err != nil {
		return &fault{check: checkWitnessKeys, cause: err}
	}
	return nil
}

// logFor returns who must have signed a head that claims to be of that log: the
// settled log, or else a named one with the keys that the remembered handovers,
// and more, tie to it.
func (t *trusted) logFor(claimedID string, more ...checkpoint.Handover) (trust.Identity, *fault) {
	if t.settled != nil {
		return *t.settled, nil
	}
	log := t.logs[max(slices.IndexFunc(t.logs, func(log trust.Identity) bool { return log.LogID == claimedID }), 0)]
	if t.anyID {
		log.LogID = claimedID
	}
	log, err := log.Follow(slices.Concat(t.remembered, more))
	if err != nil {
		return trust.Identity{}, &fault{check: checkLogKey, cause: err}
	}
	if fault := t.checkApart(log.Keys); fault != nil {
		return trust.Identity{}, fault
	}
	return log, nil
}

// headTrust says who may have signed a head that a receipt of that log carries.
func (t *trusted) headTrust(log trust.Identity, signed checkpoint.Envelope) receipt.HeadTrust {
	if len(log.Keys) == 0 {
		return receipt.HeadTrust{}
	}
	claimed, err := signed.UnverifiedHead()
	claimsLogKey := slices.ContainsFunc(log.Keys, func(key checkpoint.PublicKey) bool {
		return signed.ClaimsSigner(key.ID())
	})
	switch {
	case claimsLogKey && log.LogID == "" && claimed.LogID != "":
		err = fmt.Errorf("the head names %s, where a log with no id is expected, so it is another log's", trust.LogName(claimed.LogID))
	case claimsLogKey:
		return receipt.HeadTrust{LogKeys: log.Keys, LogID: log.LogID}
	case err != nil:
	case claimed.LogID == "":
		return receipt.HeadTrust{AllowIssuer: true, LocalLog: true}
	default:
		err = t.notSignedBy(log, signed, claimed.LogID)
	}
	return receipt.HeadTrust{Refusal: err}
}

func (t *trusted) notSignedBy(log trust.Identity, signed checkpoint.Envelope, claimedID string) error {
	if _, issuer, err := signed.Open(t.receipts.IssuerKeys...); err == nil {
		return fmt.Errorf("the head names %s, but the issuer's own key %s signed it, not the log's key %s. "+
			"An issuer can sign any head, so this one shows nothing about the log", trust.LogName(claimedID), trust.KeyName(issuer), trust.KeyName(log.Keys[0]))
	}
	return fmt.Errorf("the head names %s, but the log's key %s did not sign it, so it is another log's or a forgery%s",
		trust.LogName(claimedID), trust.KeyName(log.Keys[0]), t.unlessRotated())
}
