package witness

import (
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// handover is a [checkpoint.Handover] that the witness has followed.
type handover struct {
	From checkpoint.PublicKey `json:"from"`
	To   checkpoint.PublicKey `json:"to"`
	checkpoint.Tree
	Envelope checkpoint.Envelope `json:"envelope"`
	// Proved is set once a poll has shown that the log's tree begins with Tree.
	Proved bool `json:"joined,omitempty"`
}

func (s *state) followed() (handovers []checkpoint.Handover) {
	for _, h := range s.Handovers {
		handovers = append(handovers, checkpoint.Handover{LogID: s.Origin, From: h.From, To: h.To, Tree: h.Tree, Envelope: h.Envelope})
	}
	return handovers
}

func (s *state) retired(key checkpoint.PublicKey) bool {
	return slices.ContainsFunc(s.Handovers, func(h handover) bool { return h.From == key })
}

// followPushed follows the handovers that a log sent, oldest first.
func (w *Witness) followPushed(envelopes []checkpoint.Envelope) error {
	if len(envelopes) == 0 || len(envelopes) > maxKeysPerLog {
		return fmt.Errorf("%w: send 1 to %d handovers", errMalformed, maxKeysPerLog)
	}
	chain := make([]checkpoint.Handover, len(envelopes))
	for i, envelope := range envelopes {
		var err error
		if chain[i], err = envelope.OpenHandover(); err != nil {
			return fmt.Errorf("%w: handover %d: %w", errMalformed, i+1, err)
		}
		if chain[i].LogID != chain[0].LogID {
			return fmt.Errorf("%w: the handovers must be of one log", errMalformed)
		}
	}
	log := w.logs.find(originHash(chain[0].LogID))
	if log == nil || log.state.Load().Origin != chain[0].LogID {
		return fmt.Errorf("%w: ask the witness's operator to add %.300q", errUnknownLog, chain[0].LogID)
	}
	if err := w.follow(log, chain); err != nil {
		return err
	}
	if !slices.Contains(log.state.Load().ed25519Keys(), chain[len(chain)-1].To) {
		return fmt.Errorf("%w: no key that this witness trusts hands over to the newest. Send every handover, oldest first", errUntrusted)
	}
	return nil
}

// follow retires each trusted key that chain hands over from, and trusts its successor.
func (w *Witness) follow(log *knownLog, chain []checkpoint.Handover) error {
	for _, h := range chain {
		var c change
		s, err := w.update(log, func(s *state) (_ change, err error) {
			if h.To == w.identity.Key {
				return change{}, fmt.Errorf("%w: %w", errHandover, errOwnKey)
			}
			c.next, err = s.withHandover(h)
			return c, err
		})
		if err != nil {
			return w.raiseAlarm(log, err)
		}
		if c.next != nil {
			w.config.Logger.Info("the log has a new key", "log", s.label(), "retired", h.From.ID(), "key", h.To.ID(), "size", h.Tree.Size)
		}
	}
	return nil
}

// withHandover returns the state after h, or nil if h is known or no trusted key made it.
func (s *state) withHandover(h checkpoint.Handover) (*state, error) {
	from := slices.IndexFunc(s.Keys, func(k trustedKey) bool { return k.VKey.isEd25519() && k.VKey.ed25519 == h.From })
	if from < 0 || h.LogID != s.Origin {
		return nil, nil
	}
	isNew, err := trust.CheckHandover(s.followed(), h)
	// A retired key that tries to come back takes nothing away, so it raises no alarm.
	if clash, ok := errors.AsType[*trust.HandoverError](err); ok && clash.Known.From != h.To {
		return nil, badHandover(h, head{}, clash.Error(), clash.Known.Envelope)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errHandover, err)
	}
	if !isNew {
		return nil, nil
	}
	successor, err := parseVerifierKey(h.To.VerifierKey(s.Keys[from].VKey.verifier.Name()))
	if err == nil {
		err = s.checkKeepsSigned(h)
	}
	if err != nil {
		return nil, err
	}
	next := s.clone()
	next.Handovers = append(next.Handovers, handover{From: h.From, To: h.To, Tree: h.Tree, Envelope: h.Envelope, Proved: h.Tree == s.Tip.Tree})
	next.Keys[from].Last = nil
	if !next.has(successor) {
		if err := next.addKey(successor); err != nil {
			return nil, fmt.Errorf("%w: %w", errHandover, err)
		}
	}
	return next, nil
}

// checkKeepsSigned refuses a handover that would take back a tree that the witness has signed.
func (s *state) checkKeepsSigned(h checkpoint.Handover) error {
	takesBack := func(signed head) error {
		return badHandover(h, signed, fmt.Sprintf("key %s hands over to %s at %v, but the witness has signed %v", h.From.ID(), h.To.ID(), h.Tree, signed.Tree))
	}
	if h.Tree.Size == s.Tip.Size && h.Tree != s.Tip.Tree {
		return takesBack(s.Tip)
	}
	for _, key := range s.Keys {
		last := key.Last
		if key.VKey.ed25519 != h.From || last == nil || trust.MayExtend(h.Tree, last.Tree) {
			continue
		}
		// A larger head is the new key's own, if that signed it too.
		if last.Size == h.Tree.Size || !last.signedBy(s.Origin, h.To) {
			return takesBack(*last)
		}
	}
	return nil
}

func (h head) signedBy(origin string, key checkpoint.PublicKey) bool {
	_, _, noteErr := h.Checkpoint.Open(origin, key)
	_, _, envelopeErr := h.TreeHead.OpenHead(key)
	return noteErr == nil || envelopeErr == nil
}

// checkHandovers refuses a head that cannot extend the tree at which a key retired.
func (s *state) checkHandovers(shown head) error {
	for _, h := range s.Handovers {
		if trust.MayExtend(shown.Tree, h.Tree) {
			continue
		}
		refusal := fmt.Errorf("%w: the log changed its key at %v, which %v does not extend", errInconsistent, h.Tree, shown.Tree)
		if shown.Size < h.Size {
			return refusal // it may just be late
		}
		return h.notExtendedBy(shown, nil, refusal)
	}
	return nil
}

func (h handover) notExtendedBy(shown head, proof []checkpoint.Hash, refusal error) *conflict {
	return &conflict{
		refusal: refusal, kind: kindHandover, subject: shown.Root, shown: shown, proof: proof, handovers: []checkpoint.Envelope{h.Envelope},
		reason: fmt.Sprintf("the log changed its key at %v, and signed %v, which does not extend that", h.Tree, shown.Tree),
	}
}

func badHandover(h checkpoint.Handover, known head, reason string, earlier ...checkpoint.Envelope) *conflict {
	// Whoever holds a retired key can sign any number of these, so a key gets one alarm.
	return &conflict{
		refusal: fmt.Errorf("%w: %s", errHandover, reason), kind: kindHandover, subject: checkpoint.Hash(h.From),
		known: known, handovers: append(earlier, h.Envelope), reason: reason,
	}
}
