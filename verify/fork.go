package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust/forkproof"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	evidenceVersion  = 1
	maxEvidenceBytes = 1 << 20
)

// AuditEvidence judges a fork's evidence file by its signed heads alone, and
// contacts nobody. The file's own keys are used unless log gives Keys or a Pin.
// Then only the given witnesses can date a checkpoint.
func AuditEvidence(ctx context.Context, log client.Config, path string, witnesses ...checkpoint.WitnessKey) (AuditReport, error) {
	if log.URL != "" {
		return AuditReport{}, errors.New("an evidence file is judged offline: give --log-key or --pin in place of --log-url")
	}
	evidence, err := readEvidence(path)
	if err != nil {
		return AuditReport{}, err
	}
	selfNamed := len(log.Keys) == 0 && log.Pin == ""
	if len(log.Keys) == 0 {
		log.Keys = evidence.Keys
	}
	named, err := nameLog(ctx, log, nil)
	if err != nil {
		return AuditReport{}, err
	}
	if named.fault != nil {
		return AuditReport{Verdict: Unproven, Checks: []receipt.Check{*named.fault}}, nil
	}
	if selfNamed {
		named.identity.Source = "named by the file"
		for _, vkey := range evidence.Witnesses {
			key, _ := checkpoint.ParseWitnessKey(vkey) // else it verifies nothing
			witnesses = append(witnesses, key)
		}
	}
	report := named.weigh(evidence, witnesses)
	if selfNamed {
		report.Notes = append(report.Notes, "this speaks only of the key that the file names. To show that it is the log's, give --log-key or --pin")
	}
	return report, nil
}

// weigh opens the two heads of a file, under whichever keys its handovers lead to, and judges them.
func (l *namedLog) weigh(evidence logstate.Evidence, witnesses []checkpoint.WitnessKey) (r AuditReport) {
	older, newer := evidence.Known.Signed(), evidence.Shown.Signed()
	if claimedHead(older).Tree.Size > claimedHead(newer).Tree.Size {
		older, newer = newer, older
	}
	handovers, err := logstate.OpenHandovers(evidence.Handovers)
	signers, followErr := l.followedFor(claimedHead(older).LogID, handovers)
	if err = cmp.Or(err, followErr); err != nil {
		return AuditReport{Verdict: Unproven, Checks: []receipt.Check{outcome(checkLogKey, "", err)}}
	}
	var olderKey, newerKey checkpoint.PublicKey
	r.Older, olderKey = r.openExhibit("older tree head signature", signers, older)
	r.Newer, newerKey = r.openExhibit("newer tree head signature", signers, newer)
	if r.comparePair(signers); r.Verdict == NotConsistent { // these are not two heads of that log
		r.Verdict = Unproven
		return r
	}
	r.judge(evidence.Consistency, witnesses)
	signers.LogID = r.Older.LogID
	r.excuseRetired(signers, *r.Newer, newerKey, l.named)
	r.excuseRetired(signers, *r.Older, olderKey, l.named)
	return r
}

// openExhibit is open for a head by the newest of signers' keys that signed it,
// retired or not, or for a handover, which is its new key's word for a tree.
func (r *AuditReport) openExhibit(name string, signers client.Identity, signed checkpoint.SignedHead) (*checkpoint.SignedHead, checkpoint.PublicKey) {
	if h, err := signed.TreeHead.OpenHandover(); err == nil && slices.Contains(signers.Keys, h.To) {
		r.add(name, fmt.Sprintf("the handover from log key %s to %s", shortID(h.From), shortID(h.To)), nil)
		return &checkpoint.SignedHead{Head: claimedHead(signed), TreeHead: signed.TreeHead}, h.To
	}
	for _, key := range signers.Keys {
		alone := client.Identity{LogID: claimedHead(signed).LogID, Keys: []checkpoint.PublicKey{key}, Source: signers.Source}
		if _, _, err := alone.Open(signed); err == nil {
			return r.open(name, alone, signed), key
		}
	}
	return r.open(name, signers, signed), checkpoint.PublicKey{}
}

// excuseRetired rewords a conflict that rests on a head which only a retired key
// signed. It convicts that key, if the user named it, but not the log.
func (r *AuditReport) excuseRetired(signers client.Identity, head checkpoint.SignedHead, signer checkpoint.PublicKey, named func(checkpoint.PublicKey) bool) {
	handover, retired := signers.Retired(signer)
	if !retired || head.Tree == handover.Tree || (r.Verdict != NotConsistent && head.Tree.Size <= handover.Tree.Size) {
		return
	}
	detail := fmt.Sprintf("key %s was retired at %v, and only it signed the head of %v. Either the log dropped or replaced leaves, "+
		"or someone else holds that key", shortID(signer), handover.Tree, head.Tree)
	last := &r.Checks[len(r.Checks)-1]
	if named(signer) {
		*last, r.Verdict = outcome(checkExtends, "", fmt.Errorf("the log's keys signed two histories: %s", detail)), NotConsistent
	} else {
		*last, r.Verdict = receipt.Check{Name: checkExtends, Status: receipt.NotChecked, Detail: detail}, Unproven
	}
}

// cosignedBefore returns a witness that had cosigned the newer head when the log signed the older.
func (r *AuditReport) cosignedBefore(witnesses []checkpoint.WitnessKey) (witness string, at time.Time) {
	for _, given := range witnesses {
		for _, key := range underEachName(given, r.Newer.Checkpoint) {
			// A cosignature's time is cut to the second.
			if cosignature, ok := r.Newer.Checkpoint.Cosignature(key); ok && r.Older.Time.Sub(cosignature.Time) >= time.Second {
				return key.String(), cosignature.Time
			}
		}
	}
	return "", time.Time{}
}

// underEachName returns witness, also under the names on note, since a PEM key has none.
func underEachName(witness checkpoint.WitnessKey, note checkpoint.Note) []checkpoint.WitnessKey {
	keys := []checkpoint.WitnessKey{witness}
	public, isEd25519 := ed25519Key(witness)
	_, signatures, _ := strings.Cut(string(note), "\n\n")
	for line := range strings.Lines(signatures) {
		name, _, _ := strings.Cut(strings.TrimPrefix(line, "— "), " ")
		if named, err := public.WitnessKey(name); err == nil && isEd25519 {
			keys = append(keys, named)
		}
	}
	return keys
}

// judge tells a proof of the log's fault from a proof that merely fails, which anyone could make.
func (r *AuditReport) judge(consistency []checkpoint.Hash, witnesses []checkpoint.WitnessKey) {
	smaller, larger := r.Older.Head, r.Newer.Head
	actual, proved := forkproof.Prefix(smaller.Tree.Size, larger.Tree, consistency)
	shrunk := smaller.Tree.Size < larger.Tree.Size && !smaller.Superseded
	witness, cosignedAt := r.cosignedBefore(witnesses)
	switch {
	case smaller.Tree.Size == larger.Tree.Size && smaller.Tree != larger.Tree:
		r.add(checkExtends, "", fmt.Errorf("the fork is confirmed: the log signed a head of %v, and one of %v. "+
			"Both cannot be true, so it replaced leaves", smaller.Tree, larger.Tree))
	case proved && actual != smaller.Tree:
		r.add(checkExtends, "", fmt.Errorf("the fork is confirmed: the log signed a head of %v, and one of %v whose tree has %v. "+
			"Both cannot be true, so it dropped or replaced leaves", smaller.Tree, larger.Tree, actual))
	case shrunk && !larger.Time.IsZero() && smaller.Time.After(larger.Time):
		r.add(checkExtends, "", fmt.Errorf("the loss is confirmed, by the log's own clock: it signed %d leaves at %s, and only %d at %s",
			larger.Tree.Size, larger.Time.Format(checkpoint.TimeLayout), smaller.Tree.Size, smaller.Time.Format(checkpoint.TimeLayout)))
	case shrunk && witness != "":
		r.add(checkExtends, "", fmt.Errorf("the loss is confirmed, by the clocks of the log and of witness %.400s: "+
			"the witness cosigned %d leaves at %s, and the log signed only %d at %s",
			witness, larger.Tree.Size, stamp(cosignedAt), smaller.Tree.Size, stamp(smaller.Time)))
	case proved:
		r.add(checkExtends, fmt.Sprintf("%v to %v", smaller.Tree, larger.Tree), nil)
		r.Verdict = Extends
	default:
		r.Checks = append(r.Checks, receipt.Check{Name: checkExtends, Status: receipt.NotChecked,
			Detail: "the log signed both heads, but the file shows neither that they agree nor that they conflict. Ask the log to join them"})
		if r.Verdict = Unproven; shrunk && larger.Time.IsZero() {
			r.Notes = append(r.Notes, "the larger head is a checkpoint, which has no time. A cosignature dates it only if a witness's key is given")
		}
	}
}

func readEvidence(path string) (logstate.Evidence, error) {
	text, err := disk.ReadText(path, maxEvidenceBytes)
	if err != nil {
		return logstate.Evidence{}, err
	}
	evidence, err := parseEvidence(text)
	if err != nil {
		return evidence, fmt.Errorf("%s is not an evidence file (%w). To compare two heads, give --older and --newer", path, err)
	}
	return evidence, nil
}

func parseEvidence(text []byte) (evidence logstate.Evidence, err error) {
	err = json.Unmarshal(text, &evidence)
	switch {
	case evidence.Version > evidenceVersion:
		err = fmt.Errorf("a newer release wrote it, in format %d", evidence.Version)
	case err == nil && (evidence.Version != evidenceVersion || len(evidence.Keys) == 0):
		err = errors.New("it lacks its version or its keys")
	}
	return evidence, err
}
