package witness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	// maxAlarms are kept of each kind, so that lesser alarms cannot crowd out a fork.
	maxAlarms       = 8
	evidenceVersion = 1

	kindFork     = "fork"
	kindShrunk   = "shrunk"
	kindHandover = "handover"
	kindTrail    = "trail"
	// kindOtherSigner is another key or log id at a log's URL.
	kindOtherSigner = "stranger"
)

// conflict is a refusal that raises an alarm.
type conflict struct {
	refusal      error
	kind, reason string
	// unproven is set if the signatures alone do not show the fault, so that it rests on what a URL answered.
	unproven bool
	// subject tells a new conflict from a repeated one.
	subject      checkpoint.Hash
	known, shown head
	proof        []checkpoint.Hash
	handovers    []checkpoint.Envelope
}

func (c *conflict) Error() string { return c.refusal.Error() }
func (c *conflict) Unwrap() error { return c.refusal }

// forkOf returns the conflict of two heads that proof does not show to be consistent.
func forkOf(known, shown head, proof []checkpoint.Hash, refusal error) *conflict {
	if known.Size == shown.Size {
		proof = nil
	}
	c := &conflict{
		refusal: refusal, kind: kindFork, subject: shown.Root, known: known, shown: shown, proof: proof,
		reason: fmt.Sprintf("the log signed %v and %v, which are not of one history", known.Tree, shown.Tree),
	}
	if relation, _ := trust.Compare(known.Tree, shown.Tree, proof); relation != trust.Forked {
		c.unproven, c.reason = true, fmt.Sprintf("the log signed %v and %v, and its proof does not join them", known.Tree, shown.Tree)
	}
	return c
}

// alarm is both agent-custody's ALARM file and an evidence file for logctl audit.
type alarm struct {
	Tenant string `json:"tenant"`
	At     string `json:"at"`
	Reason string `json:"reason"`
	// Offending is the refused tree head.
	Offending checkpoint.Envelope `json:"checkpoint,omitzero"`
	logstate.Evidence
	VerifierKeys []string              `json:"vkeys"`
	Handovers    []checkpoint.Envelope `json:"handovers,omitempty"`
	// Files names all of the log's alarms. It is filled in when one is served.
	Files []string `json:"files,omitempty"`
}

// alarmRef lists a stored alarm. Its position in the state's Alarms is the alarm's number in the database.
type alarmRef struct {
	Kind    string          `json:"kind"`
	Subject checkpoint.Hash `json:"subject"`
	At      time.Time       `json:"at"`
}

func (r alarmRef) file() string {
	return "ALARM-" + strings.NewReplacer(":", "-", ".", "-").Replace(r.At.Format(checkpoint.TimeLayout)) + ".json"
}

func (s *state) directory() string { return cmp.Or(s.Tenant, s.hash().String()) }

func (s *state) alarmFor(c *conflict, at time.Time) *alarm {
	a := &alarm{
		Tenant: s.directory(), At: at.UTC().Format(checkpoint.TimeLayout), Reason: c.reason, Offending: c.shown.TreeHead, Handovers: c.handovers,
		Evidence: logstate.Evidence{
			Version: evidenceVersion, LogID: s.Origin, Keys: s.ed25519Keys(),
			Kind: c.kind, Known: s.evidence(c.known), Shown: s.evidence(c.shown), Consistency: c.proof,
		},
	}
	if c.kind == kindOtherSigner {
		a.Shown = c.shown.Head
	}
	if len(s.URLs) > 0 {
		a.URL = s.URLs[0]
	}
	for _, key := range s.Keys {
		a.VerifierKeys = append(a.VerifierKeys, key.VKey.text)
	}
	return a
}

// evidence returns h with only the log's valid signatures. A log could otherwise
// spoil the evidence with a false one in the name of a retired key.
func (s *state) evidence(h head) (clean wire.Head) {
	if n, err := parseNote(h.Checkpoint); err == nil {
		clean.Checkpoint = checkpoint.Note(n.text + "\n")
		for _, line := range n.lines {
			if slices.ContainsFunc(s.Keys, func(k trustedKey) bool { return k.VKey.named(line) && k.VKey.verifies(n.text, line) }) {
				clean.Checkpoint += checkpoint.Note(signatureLine(line))
			}
		}
	}
	for i := range h.TreeHead.Signatures {
		alone := h.TreeHead
		alone.Signatures = alone.Signatures[i : i+1]
		_, signer, err := alone.OpenHead(s.ed25519Keys()...)
		if err != nil {
			continue
		}
		// An evidence file's two forms must have one signer.
		if _, _, err := clean.Checkpoint.Open(s.Origin, signer); err != nil {
			clean.Checkpoint = ""
		}
		clean.TreeHead = alone
		break
	}
	return clean
}

// raiseAlarm stores an alarm if refusal is a new conflict. It returns refusal.
func (w *Witness) raiseAlarm(log *knownLog, refusal error) error {
	c, ok := errors.AsType[*conflict](refusal)
	if !ok {
		return refusal
	}
	var raised change
	s, err := w.update(log, func(s *state) (change, error) {
		raised = s.withAlarm(c, w.config.Now())
		return raised, nil
	})
	w.metrics.conflicts.WithLabelValues(s.label()).Inc()
	switch {
	case err != nil:
		w.config.Logger.Error("ALARM, which could not be stored", "log", s.label(), "reason", c.reason, "error", err)
	case raised.next != nil:
		w.config.Logger.Error("ALARM", "log", s.label(), "reason", c.reason, "evidence", "/"+s.directory()+"/"+s.Alarms[len(s.Alarms)-1].file())
	}
	return refusal
}

func (s *state) withAlarm(c *conflict, now time.Time) change {
	ofKind := slices.DeleteFunc(slices.Clone(s.Alarms), func(r alarmRef) bool { return r.Kind != c.kind })
	if len(ofKind) >= maxAlarms || slices.ContainsFunc(ofKind, func(r alarmRef) bool { return r.Subject == c.subject }) {
		return change{}
	}
	ref := alarmRef{Kind: c.kind, Subject: c.subject, At: now.UTC().Truncate(time.Millisecond)}
	if n := len(s.Alarms); n > 0 && !ref.At.After(s.Alarms[n-1].At) {
		ref.At = s.Alarms[n-1].At.Add(time.Millisecond) // the time names the file
	}
	next := s.clone()
	next.Alarms = append(next.Alarms, ref)
	key, raised := numbered(s.hash(), uint64(len(s.Alarms))), s.alarmFor(c, ref.At)
	return change{next: next, also: []write{func(tx *bbolt.Tx) error { return put(tx, alarmsBucket, key, raised) }}}
}

// transientAlarms returns the alarms that are not stored, and last only while a URL keeps causing them.
func (w *Witness) transientAlarms() map[*knownLog]*alarm {
	alarms := map[*knownLog]*alarm{}
	for _, p := range w.pollers() {
		if a := p.transient.Load(); a != nil {
			alarms[p.log.Load()] = a
		}
	}
	return alarms
}

// findAlarm returns the alarm in the given file, or nil.
func (w *Witness) findAlarm(log *knownLog, file string) (*alarm, error) {
	s := log.state.Load()
	var files []string
	for _, ref := range s.Alarms {
		files = append(files, ref.file())
	}
	i := slices.Index(files, file)
	if file == "ALARM.json" {
		if i = len(files) - 1; i < 0 {
			return w.transientAlarms()[log], nil
		}
	}
	if i < 0 {
		return nil, nil
	}
	a, err := get[alarm](w.store, alarmsBucket, numbered(s.hash(), uint64(i)))
	if a == nil {
		return nil, cmp.Or(err, errors.New("an alarm is missing from the database"))
	}
	a.Files = files
	return a, err
}
