package checkpoint

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	cosig "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
)

// WitnessKey verifies the cosignatures of one witness (c2sp.org/tlog-cosignature),
// Ed25519 or ML-DSA-44. The zero value verifies none.
type WitnessKey struct {
	vkey     string
	verifier note.Verifier
}

// ParseWitnessKey reads a verifier key: <name>+<8 hex>+<base64>.
func ParseWitnessKey(vkey string) (WitnessKey, error) {
	verifier, err := cosig.NewVerifierForCosignatureV1(vkey)
	if err != nil {
		return WitnessKey{}, fmt.Errorf("not a witness's verifier key of the form <name>+<8 hex>+<base64>: %w", err)
	}
	// The library does not compare the id, which would show a mistyped key. Some
	// witnesses publish theirs as a plain Ed25519 key, which has another id.
	_, plainErr := note.NewVerifier(vkey)
	if id := fmt.Sprintf("%08x", verifier.KeyHash()); plainErr != nil && !strings.EqualFold(strings.Split(vkey, "+")[1], id) {
		return WitnessKey{}, fmt.Errorf("the verifier key of %.100q does not match its own id, so it was not copied exactly", verifier.Name())
	}
	return WitnessKey{vkey: vkey, verifier: verifier}, nil
}

// WitnessKey returns k as the key of a witness with the given name.
func (k PublicKey) WitnessKey(name string) (WitnessKey, error) {
	if CheckLogID(name) != nil {
		return WitnessKey{}, fmt.Errorf("%.300q cannot name a witness: use 1 to %d bytes of printable text with no space or +", name, maxLogIDBytes)
	}
	vkey, err := cosig.VKeyToCosignatureV1(k.VerifierKey(name))
	if err != nil {
		return WitnessKey{}, err
	}
	return ParseWitnessKey(vkey)
}

// String returns the verifier key.
func (k WitnessKey) String() string { return k.vkey }

// Is reports whether the witness signs with key, under whatever name.
func (k WitnessKey) Is(key PublicKey) bool { return keyMaterial(k.vkey) == string(key[:]) }

// PublicKey returns the witness's key, if it is an Ed25519 one.
func (k WitnessKey) PublicKey() (key PublicKey, ok bool) {
	copy(key[:], keyMaterial(k.vkey))
	return key, k.Is(key)
}

// keyMaterial returns the public key in a verifier key, without its name and type.
func keyMaterial(vkey string) string {
	parts := strings.SplitN(vkey, "+", 3)
	typed, _ := decodeBase64(parts[len(parts)-1])
	return string(typed[min(1, len(typed)):])
}

// Cosignature is a witness's statement that, at Time, a checkpoint was the
// largest it had seen of the log and extended all the others.
type Cosignature struct {
	// Line is the note's signature line, with its newline.
	Line string
	Time time.Time
}

// Cosign returns the cosignature that the witness called name gives n.
func (k *PrivateKey) Cosign(name string, n Note, at time.Time) (Cosignature, error) {
	key, err := k.Public().WitnessKey(name)
	if err != nil {
		return Cosignature{}, err
	}
	parsed, err := n.parse()
	if err != nil {
		return Cosignature{}, err
	}
	// The library's signer reads the clock itself, and a witness's time must never go back.
	seconds := max(at.Unix(), 1)
	signed, err := k.SignBytes(fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", seconds, parsed.Text))
	if err != nil {
		return Cosignature{}, err
	}
	signature := append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, key.verifier.KeyHash()), uint64(seconds)), signed...)
	return Cosignature{Line: signatureLine(name, base64.StdEncoding.EncodeToString(signature)), Time: time.Unix(seconds, 0).UTC()}, nil
}

func signatureLine(name, encoded string) string { return "— " + name + " " + encoded + "\n" }

// Cosignature returns the first timed cosignature by key on n, unless one by that key is bad.
// Other keys' lines are ignored, and the log's own signature is not checked.
func (n Note) Cosignature(key WitnessKey) (Cosignature, bool) {
	lines, _ := n.cosignaturesBy(key)
	for _, line := range lines {
		if at, err := cosig.CoSigV1Timestamp(line); err == nil && at.Unix() > 0 && at.Unix() <= lastSecond {
			return Cosignature{Line: signatureLine(line.Name, line.Base64), Time: at.UTC()}, true
		}
	}
	return Cosignature{}, false
}

// HasBadCosignature reports a line that names key and does not verify. Whoever
// knows that key rejects the whole note, as c2sp.org/signed-note asks.
func (n Note) HasBadCosignature(key WitnessKey) bool {
	_, valid := n.cosignaturesBy(key)
	return !valid
}

func (n Note) cosignaturesBy(key WitnessKey) (lines []note.Signature, valid bool) {
	parsed, err := n.parse()
	if err != nil || key.verifier == nil {
		return nil, true
	}
	return linesBy(parsed, key.verifier)
}

// WithoutCosignatures returns n with only the log's own lines.
func (n Note) WithoutCosignatures() Note {
	parsed, err := n.parse()
	if err != nil {
		return n
	}
	return noteOf(parsed.Text, slices.DeleteFunc(parsed.UnverifiedSigs, func(line note.Signature) bool {
		_, untimed := cosig.CoSigV1Timestamp(line)
		return untimed == nil
	}))
}

func noteOf(text string, lines []note.Signature) Note {
	parts := []string{text, "\n"}
	for _, line := range lines {
		parts = append(parts, signatureLine(line.Name, line.Base64))
	}
	return Note(strings.Join(parts, ""))
}

// WithEarliest returns n with each witness's earliest cosignature on n or on other,
// which must be a copy of the same checkpoint. It verifies none.
func (n Note) WithEarliest(other Note) Note { return n.withCosignatures(other, time.Time.Before) }

// WithLatest is [Note.WithEarliest] for each witness's latest cosignature.
func (n Note) WithLatest(other Note) Note { return n.withCosignatures(other, time.Time.After) }

func (n Note) withCosignatures(other Note, replaces func(offered, had time.Time) bool) Note {
	if n == other {
		return n
	}
	own, ownErr := n.parse()
	offered, err := other.parse()
	if ownErr != nil || err != nil || own.Text != offered.Text {
		return n
	}
	lines := own.UnverifiedSigs
	for _, line := range offered.UnverifiedSigs {
		at, err := cosig.CoSigV1Timestamp(line)
		if err != nil {
			continue // the log's own line has no time
		}
		i := slices.IndexFunc(lines, func(had note.Signature) bool { return had.Name == line.Name && had.Hash == line.Hash })
		if i < 0 && len(lines) < maxSignatureLines {
			lines = append(lines, line)
		} else if i >= 0 {
			if had, err := cosig.CoSigV1Timestamp(lines[i]); err == nil && replaces(at, had) {
				lines[i] = line
			}
		}
	}
	return noteOf(own.Text, lines)
}

// WitnessedAt returns when witness cosigned n, or zero. A key that also signed n as
// the log is no witness, be it the current key or the next, which no handover names yet.
func (n Note) WitnessedAt(witness WitnessKey) time.Time {
	origin, _, _ := strings.Cut(string(n), "\n")
	if key, isEd25519 := witness.PublicKey(); isEd25519 {
		if _, _, err := n.Open(origin, key); err == nil {
			return time.Time{}
		}
	}
	cosignature, _ := n.Cosignature(witness)
	return cosignature.Time
}

// ClockSlack is how far two honest clocks may differ.
const ClockSlack = 5 * time.Minute

// HasCome reports whether t is set, and is not in the future by more than [ClockSlack].
func HasCome(t, now time.Time) bool { return !t.IsZero() && t.Sub(now) <= ClockSlack }

// lastSecond ends the year 9999. A later time cannot be written, and may wrap around.
const lastSecond = 253402300799

// Same reports whether two witnesses sign with one key, under whatever names.
func (k WitnessKey) Same(other WitnessKey) bool {
	return k.vkey != "" && keyMaterial(k.vkey) == keyMaterial(other.vkey)
}

// SameName reports whether two witnesses' signature lines look alike: they have one name and one key id.
func (k WitnessKey) SameName(other WitnessKey) bool {
	return k.verifier != nil && other.verifier != nil && k.verifier.Name() == other.verifier.Name() && k.verifier.KeyHash() == other.verifier.KeyHash()
}
