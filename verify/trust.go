package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
	"github.com/receiptlog/receiptlog/receipt"
)

// The checks that this package adds to a format's own.
const (
	checkLogKey      = "log key is the trusted key"
	checkKeysApart   = "log key is not an issuer key"
	checkExpectedLog = "tree head names the expected log"
	checkHistory     = "log history is consistent"
	checkHeld        = "log holds the leaf"
	checkStored      = "stored proof"
	checkIsReceipt   = "file is a receipt"
	checkWitnessKeys = "witness keys are independent"
	checkQuorum      = "witness quorum"
	checkDelay       = "logged within the allowed delay"
)

// namedLog is the log that verdicts rest on.
type namedLog struct {
	config   client.Config
	identity client.Identity
	// client is nil offline.
	client *client.Client
	// others are the rest of a policy's logs. Offline, a proof may be of any.
	others []client.Identity
	// remembered are the handovers of all logs that earlier runs saw. They are read only offline.
	remembered []checkpoint.Handover
	issuers    []checkpoint.PublicKey
	// rule is nil without a policy, and panel offline.
	rule  *quorum.Rule
	panel *panel

	// pack is nil unless one stands in for the log, and answers the client.
	pack *packed

	scope Scope
	// began is the log's size before any file was read, and signer the key of its newest head.
	began  uint64
	signer checkpoint.PublicKey
	// prepared is set once the log has been asked whether it has stopped.
	prepared, stopped bool
	scan              *scan // made at first need
	// seen is filled only offline.
	seen sightings

	// fault is a check that the log itself has failed. From then on it vouches for nothing.
	fault *receipt.Check
	// evidence is the file that a fork was saved in.
	evidence string
}

// nameLog settles the log's identity, and returns nil if config names no log.
func nameLog(ctx context.Context, config client.Config, issuers []checkpoint.PublicKey) (*namedLog, error) {
	l := &namedLog{config: config, issuers: issuers}
	var err error
	switch {
	case config.URL != "":
		err = l.connect(ctx)
	case len(config.Keys) > 0:
		err = l.pinOffline()
	case config.LogID != "" || config.Pin != "":
		err = errors.New("a log id or a pin cannot be checked without the log's key: give --log-url or --log-key")
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	l.keepApart(slices.Concat(config.Keys, l.identity.Keys), issuers)
	return l, nil
}

// namePolicyLog is nameLog for one of the policy's logs, or for any if it has none.
func namePolicyLog(ctx context.Context, config Config) (*namedLog, error) {
	logs, err := quorum.Logs(config.Policy, config.Log)
	if err != nil {
		return nil, err
	}
	l := &namedLog{config: config.Log}
	if config.Log.URL != "" {
		l.config, err = quorum.Choose(ctx, logs, config.Log)
	} else if len(logs) > 0 {
		l.config.LogID, l.config.Keys = logs[0].LogID, logs[0].Keys
	}
	if err != nil {
		return l, l.blame(checkLogKey, err)
	}
	issuers := config.Receipts.IssuerKeys
	if l, err = nameLog(ctx, l.config, issuers); err != nil {
		return nil, err
	}
	if l.client == nil && len(logs) > 1 {
		l.others = logs[1:]
		l.keepApart(quorum.Keys(logs), issuers)
	}
	if l.rule, err = quorum.New(config.Policy, slices.Concat(l.identity.Keys, config.Log.Keys, issuers)); err != nil {
		l.fail(checkWitnessKeys, err)
	}
	return l, nil
}

func (l *namedLog) keepApart(logKeys, issuers []checkpoint.PublicKey) {
	if err := sharedKey(logKeys, issuers); err != nil {
		l.identity, l.others = client.Identity{}, nil
		l.fail(checkKeysApart, err)
	}
}

func sharedKey(logKeys, issuers []checkpoint.PublicKey) error {
	for _, key := range logKeys {
		if slices.Contains(issuers, key) {
			return fmt.Errorf("key %s is both the log's and an issuer's, so the issuer could sign any history "+
				"and the log would add nothing. Give the log a key of its own", shortID(key))
		}
	}
	return nil
}

func (l *namedLog) connect(ctx context.Context) (err error) {
	if l.client, err = client.New(l.config); err != nil {
		return err
	}
	l.identity, err = l.client.Identity(ctx)
	return l.blame(checkLogKey, err)
}

func (l *namedLog) pinOffline() error {
	keys := l.config.Keys
	if l.config.Pin != "" {
		pin, err := checkpoint.ParseHash(strings.ToLower(strings.TrimSpace(l.config.Pin)))
		if err != nil {
			return fmt.Errorf("the pin %.80q is not a key id: give all 64 hex characters", l.config.Pin)
		}
		at := slices.IndexFunc(keys, func(key checkpoint.PublicKey) bool { return key.ID() == pin.String() })
		if at < 0 {
			l.fail(checkLogKey, fmt.Errorf("the log's key is %s, not the pinned %s, so this is not the log that was pinned",
				shortID(keys[0]), printable.Short(pin.String())))
			return nil
		}
		keys = keys[at : at+1]
	}
	l.identity = client.Identity{LogID: l.config.LogID, Keys: keys, Source: client.KeyPinned}
	var err error
	if l.remembered, err = logstate.Handovers(l.config.StateDir); err != nil {
		return err
	}
	if l.identity, err = l.identity.Follow(l.remembered); err != nil {
		l.fail(checkLogKey, err)
	}
	return nil
}

// anyID reports that only a key was given, so that nothing says which of its logs is meant.
func (l *namedLog) anyID() bool { return l.client == nil && l.config.LogID == "" }

// blame records an error that shows the log to be wrong, under name unless a
// more exact one fits, and returns any other.
func (l *namedLog) blame(name string, err error) error {
	if !errors.Is(err, client.ErrCheckFailed) {
		return err
	}
	if l.config.URL == pack.URL {
		l.fail(packCheckName(name, err), rewordForPack(err))
		return nil
	}
	if fork, ok := errors.AsType[*client.ForkError](err); ok {
		var unsaved error
		if l.evidence, unsaved = fork.Save(l.config.StateDir); unsaved != nil {
			err = fmt.Errorf("%w. The evidence could not be saved: %w", err, unsaved)
		}
		name = checkHistory
	} else if errors.Is(err, client.ErrOtherLog) {
		name = checkExpectedLog
	}
	l.fail(name, err)
	return nil
}

func (l *namedLog) fail(name string, cause error) {
	if l.fault == nil {
		l.fault = new(outcome(name, "", cause))
	}
}

// headTrust says who may have signed a head that a receipt carries.
func headTrust(log client.Identity, issuers []checkpoint.PublicKey, signed checkpoint.Envelope) receipt.HeadTrust {
	if len(log.Keys) == 0 {
		return receipt.HeadTrust{}
	}
	claimed, err := signed.UnverifiedHead()
	claimsLogKey := slices.ContainsFunc(log.Keys, func(key checkpoint.PublicKey) bool {
		return slices.ContainsFunc(signed.Signatures, func(s checkpoint.Signature) bool { return s.KeyID == key.ID() })
	})
	switch {
	case claimsLogKey && log.LogID == "" && claimed.LogID != "":
		err = fmt.Errorf("the head names %s, where a log with no id is expected, so it is another log's", logName(claimed.LogID))
	case claimsLogKey:
		return receipt.HeadTrust{LogKeys: log.Keys, LogID: log.LogID}
	case err != nil:
	case claimed.LogID == "":
		return receipt.HeadTrust{AllowIssuer: true, LocalLog: true}
	default:
		err = strangersHead(log, issuers, signed, claimed.LogID)
	}
	return receipt.HeadTrust{Refusal: err}
}

func strangersHead(log client.Identity, issuers []checkpoint.PublicKey, signed checkpoint.Envelope, logID string) error {
	if _, issuer, err := signed.Open(issuers...); err == nil {
		return fmt.Errorf("the head names %s, but the issuer's own key %s signed it, not the log's key %s. "+
			"An issuer can sign any head, so this one shows nothing about the log", logName(logID), shortID(issuer), shortID(log.Keys[0]))
	}
	return fmt.Errorf("the head names %s, but the log's key %s did not sign it, so it is another log's or a forgery",
		logName(logID), shortID(log.Keys[0]))
}

func shortID(key checkpoint.PublicKey) string { return printable.Short(key.ID()) }

func logName(id string) string {
	if id == "" {
		return "no log"
	}
	return fmt.Sprintf("log %.300s", id)
}

// outcome returns a pass with detail, or a failure for cause.
func outcome(name, detail string, cause error) receipt.Check {
	if cause != nil {
		return receipt.Check{Name: name, Status: receipt.Fail, Detail: printable.Line(cause.Error())}
	}
	return receipt.Check{Name: name, Status: receipt.Pass, Detail: printable.Line(detail)}
}
