package formatvectors

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

// These follow docs/formats.md with the standard library alone. Of package checkpoint they take only plain types.

type hash = checkpoint.Hash

func sum(text string) hash        { return sha256.Sum256([]byte(text)) }
func hexOf(text string) string    { return hex.EncodeToString([]byte(text)) }
func digest(text string) string   { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
func leaf(text string) hash       { return sum("\x00" + text) }
func b64(data []byte) string      { return base64.StdEncoding.EncodeToString(data) }
func bigEndian(n uint64) string   { return string(binary.BigEndian.AppendUint64(nil, n)) }
func jsonOf(value any) string     { return string(errtest.Must(json.Marshal(value))) }
func swap(s, a, b string) string  { return strings.Replace(s, a, b, 1) }
func lines(each ...string) string { return strings.Join(each, "\n") + "\n" }

// key is the Ed25519 key whose seed is the SHA-256 of "receiptlog test key " and this text.
type key string

func (k key) private() ed25519.PrivateKey {
	seed := sum("receiptlog test key " + string(k))
	return ed25519.NewKeyFromSeed(seed[:])
}

func (k key) raw() string             { return string(k.private()[ed25519.SeedSize:]) }
func (k key) sign(text string) string { return string(ed25519.Sign(k.private(), []byte(text))) }
func (k key) der() []byte             { return errtest.Must(x509.MarshalPKIXPublicKey(k.private().Public())) }
func (k key) id() string              { return sum(string(k.der())).String() }
func (k key) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: k.der()}))
}

// The first byte of a verifier key's material.
const asLog, asWitness = "\x01", "\x04"

func noteID(name, material string) string {
	id := sum(name + "\n" + material)
	return string(id[:4])
}

func vkey(name, material string) string {
	return name + "+" + hexOf(noteID(name, material)) + "+" + b64([]byte(material))
}

func (k key) vkey(logID string) string { return vkey(logID, asLog+k.raw()) }

func (k key) line(name, kind, signature string) string {
	return "— " + name + " " + b64([]byte(noteID(name, kind+k.raw())+signature)) + "\n"
}

func (k key) logLine(name, text string) string { return k.line(name, asLog, k.sign(text)) }

// note returns text as a checkpoint that k signed for the log.
func (k key) note(text string) string { return text + "\n" + k.logLine(logID, text) }

func (k key) witness() string {
	return fmt.Sprintf("witness %s %s\n", k, vkey(string(k)+".example", asWitness+k.raw()))
}

func (k key) cosign(text string, at time.Time) string {
	signature := k.sign(fmt.Sprintf("cosignature/v1\ntime %d\n%s", at.Unix(), text))
	return k.line(string(k)+".example", asWitness, bigEndian(uint64(at.Unix()))+signature)
}

func checkpointText(origin string, tree checkpoint.Tree) string {
	return lines(origin, fmt.Sprint(tree.Size), b64(tree.Root[:]))
}

func envelope(kind, payload string, signers ...key) checkpoint.Envelope {
	e := checkpoint.Envelope{PayloadType: kind, Payload: b64([]byte(payload)), Signatures: []checkpoint.Signature{}}
	for _, k := range signers {
		signature := k.sign(fmt.Sprintf("DSSEv1 %d %s %d %s", len(kind), kind, len(payload), payload))
		e.Signatures = append(e.Signatures, checkpoint.Signature{KeyID: k.id(), Sig: b64([]byte(signature))})
	}
	return e
}

// spoilt returns e with one signature replaced by a well-formed one of something else.
func spoilt(e checkpoint.Envelope, i int) checkpoint.Envelope {
	e.Signatures = slices.Clone(e.Signatures)
	e.Signatures[i].Sig = b64([]byte(logKey.sign("something else")))
	return e
}

// file is JSON with an entry on each line, so that a change is easy to read.
type file struct {
	text, list string
}

// add appends an entry to a list. members are names and values in turn.
func (f *file) add(list, name string, members ...any) {
	switch {
	case list == f.list:
		f.text += ","
	case f.list != "":
		f.text += "\n  ]"
		fallthrough
	default:
		f.text += fmt.Sprintf(",\n  %q: [", list)
	}
	f.list, f.text = list, f.text+"\n    {\"name\": "+jsonOf(name)
	for pair := range slices.Chunk(members, 2) {
		f.text += fmt.Sprintf(", %q: %s", pair[0], jsonOf(pair[1]))
	}
	f.text += "}"
}
