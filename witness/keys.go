package witness

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/receiptlog/receiptlog/checkpoint"
)

const (
	maxKeysPerLog = 128
	keyIDBytes    = 4
	// The library's RFC 6962 verifier panics on a shorter signature. No type has a valid one.
	minSignatureBytes = 12
)

var errOwnKey = errors.New("that is the witness's own key, and a log cannot witness itself: give the witness a key of its own")

// verifierKey is a log's key of any type that a signed note may have.
type verifierKey struct {
	text     string
	verifier note.Verifier
	// ed25519 is zero unless this is a plain Ed25519 key, which alone signs tree heads and handovers.
	ed25519 checkpoint.PublicKey
}

func parseVerifierKey(text string) (verifierKey, error) {
	if strings.HasPrefix(text, "PRIVATE+KEY+") {
		return verifierKey{}, errors.New("that is a private key: give the log's public verifier key, and keep this one secret")
	}
	verifier, err := formats.NewVerifier(text)
	// The library does not compare the id of every type, which would show a mistyped key.
	if err != nil || !strings.EqualFold(strings.Split(text, "+")[1], fmt.Sprintf("%08x", verifier.KeyHash())) {
		return verifierKey{}, fmt.Errorf("%.80q is not a verifier key of the form <name>+<8 hex>+<base64>: copy it again, whole, from the log", text)
	}
	_, plain, _ := checkpoint.ParseVerifierKey(text) // zero for the other types
	return verifierKey{text: text, verifier: verifier, ed25519: plain}, nil
}

func (k verifierKey) MarshalText() ([]byte, error) { return []byte(k.text), nil }

func (k *verifierKey) UnmarshalText(text []byte) (err error) {
	*k, err = parseVerifierKey(string(text))
	return err
}

func (k verifierKey) isEd25519() bool { return k.ed25519 != checkpoint.PublicKey{} }

func (k verifierKey) named(line note.Signature) bool {
	return line.Name == k.verifier.Name() && line.Hash == k.verifier.KeyHash()
}

func (k verifierKey) verifies(text string, line note.Signature) bool {
	signature, _ := base64.StdEncoding.DecodeString(line.Base64) // parsing has decoded it once
	return len(signature) >= keyIDBytes+minSignatureBytes && k.verifier.Verify([]byte(text), signature[keyIDBytes:])
}

type trustedKey struct {
	VKey verifierKey `json:"vkey"`
	// Last is the largest accepted head that this key signed.
	Last *head `json:"last,omitempty"`
}

// trustKey adds a key to the log with the given origin, which it creates if need be.
func (w *Witness) trustKey(origin string, key verifierKey) error {
	log, err := w.create(origin, key)
	if err != nil {
		return err
	}
	added := false
	s, err := w.update(log, func(s *state) (change, error) {
		if added = !s.has(key); !added {
			return change{}, nil
		}
		if key.ed25519 == w.identity.Key {
			return change{}, errOwnKey
		}
		next := s.clone()
		return change{next: next}, next.addKey(key)
	})
	if added && err == nil {
		w.config.Logger.Warn("trusting one more key for a known log", "log", s.label(), "key", key.text)
	}
	return err
}

func (s *state) has(key verifierKey) bool {
	return slices.ContainsFunc(s.Keys, func(k trustedKey) bool { return k.VKey.text == key.text })
}

func (s *state) addKey(key verifierKey) error {
	if len(s.Keys) >= maxKeysPerLog {
		return fmt.Errorf("log %s has had %d keys, which is the limit", s.label(), maxKeysPerLog)
	}
	s.Keys = append(s.Keys, trustedKey{VKey: key})
	return nil
}

// currentKeys returns the keys that may sign a tree head.
func (s *state) currentKeys() []checkpoint.PublicKey {
	return slices.DeleteFunc(s.ed25519Keys(), s.retired)
}

// ed25519Keys includes the retired ones.
func (s *state) ed25519Keys() []checkpoint.PublicKey {
	var keys []checkpoint.PublicKey
	for _, key := range s.Keys {
		if key.VKey.isEd25519() {
			keys = append(keys, key.VKey.ed25519)
		}
	}
	return keys
}

// maxUnknownLines bounds the unverified signature lines that are kept with a checkpoint.
const maxUnknownLines = 2

// signedNote is a checkpoint whose signatures are not checked yet.
type signedNote struct {
	origin string
	tree   checkpoint.Tree
	text   string
	lines  []note.Signature
}

func parseNote(signed checkpoint.Note) (signedNote, error) {
	stated, err := signed.UnverifiedHead()
	if err != nil {
		return signedNote{}, err
	}
	_, err = note.Open([]byte(signed), nil)
	unverified, ok := errors.AsType[*note.UnverifiedNoteError](err)
	if !ok {
		return signedNote{}, fmt.Errorf("not a signed checkpoint: %w", err)
	}
	return signedNote{origin: stated.LogID, tree: stated.Tree, text: unverified.Note.Text, lines: unverified.Note.UnverifiedSigs}, nil
}

func signatureLine(line note.Signature) string { return "— " + line.Name + " " + line.Base64 + "\n" }

// verifiedHead is a head whose signatures by trusted keys have been checked.
type verifiedHead struct {
	head
	// signers are positions in the state's Keys, which only grows.
	signers []int
	// verified is the checkpoint, if there is one, with their lines alone.
	verified checkpoint.Note
}

// openNote verifies every line that names a key in use, as tlog-witness demands.
// Of the rest it keeps a few in the log's name: they may be a successor key's.
func (s *state) openNote(n signedNote) (verifiedHead, error) {
	var signers []int
	var verified, unknown []string
	for _, line := range n.lines {
		text := signatureLine(line)
		named := func(k trustedKey) bool { return k.VKey.named(line) && !s.retired(k.VKey.ed25519) }
		if !slices.ContainsFunc(s.Keys, named) {
			if line.Name == s.Origin && len(unknown) < maxUnknownLines {
				unknown = append(unknown, text)
			}
			continue
		}
		signer := slices.IndexFunc(s.Keys, func(k trustedKey) bool { return named(k) && k.VKey.verifies(n.text, line) })
		if signer < 0 {
			return verifiedHead{}, fmt.Errorf("%w: the signature by key %08x does not verify", errUntrusted, line.Hash)
		}
		signers, verified = append(signers, signer), append(verified, text)
	}
	if signers == nil {
		return verifiedHead{}, fmt.Errorf("%w: no key in use for this log signed the checkpoint. Hand over to the new key, or ask the witness's operator to add it", errUntrusted)
	}
	v := verifiedHead{signers: signers, verified: checkpoint.Note(n.text + "\n" + strings.Join(verified, ""))}
	v.Tree, v.Checkpoint = n.tree, v.verified+checkpoint.Note(strings.Join(unknown, ""))
	return v, nil
}
