package checkpoint_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func TestHeadsSurviveSigning(t *testing.T) {
	for _, want := range []checkpoint.Head{
		head,
		{Tree: checkpoint.EmptyTree(), Time: head.Time},
		{LogID: `é/<&>"`, Tree: checkpoint.Tree{Size: 1<<53 - 1}, Time: head.Time, Superseded: true},
	} {
		got, signer, err := errtest.Must(logKey.SignTreeHead(want)).OpenHead(otherKey.Public(), logKey.Public())
		must(t, err)
		equal(t, got, want)
		equal(t, signer, logKey.Public())
	}
}

func TestOpenEnvelope(t *testing.T) {
	const payload = "\xfb\xff\xfe?" // its base64 has +, / and padding
	good := errtest.Must(logKey.SignEnvelope("type", []byte(payload)))
	ours, theirs := good.Signatures[0], errtest.Must(otherKey.SignEnvelope("type", []byte(payload))).Signatures[0]
	forged := checkpoint.Signature{KeyID: ours.KeyID, Sig: theirs.Sig}
	signedBy := func(signatures ...checkpoint.Signature) checkpoint.Envelope {
		return checkpoint.Envelope{PayloadType: "type", Payload: good.Payload, Signatures: signatures}
	}
	holding := func(payloadType, payload string) checkpoint.Envelope {
		return checkpoint.Envelope{PayloadType: payloadType, Payload: payload, Signatures: good.Signatures}
	}
	for _, e := range []checkpoint.Envelope{good, signedBy(theirs, ours), signedBy(ours, forged), holding("type", "-__-\r\n Pw")} {
		got, _, err := e.Open(logKey.Public())
		must(t, err)
		equal(t, string(got), payload)
	}
	for what, c := range map[string]struct {
		envelope checkpoint.Envelope
		saying   string
	}{
		"unsigned":            {signedBy(), "malformed envelope"},
		"not base64":          {holding("type", "*"), "malformed envelope"},
		"another type":        {holding("typ", good.Payload), "did not verify"},
		"another payload":     {holding("type", "e30="), "did not verify"},
		"first one decides":   {signedBy(forged, ours), "did not verify"},
		"empty signature":     {signedBy(checkpoint.Signature{KeyID: ours.KeyID}), "did not verify"},
		"another key":         {signedBy(theirs), "no trusted key matches keyids [" + theirs.KeyID[:12] + "]"},
		"escapes in a key id": {signedBy(checkpoint.Signature{KeyID: "\x1b[2J"}), `[\x1b[2J]`},
		"many key ids":        {signedBy(slices.Repeat([]checkpoint.Signature{theirs}, 100)...), ", ...]"},
	} {
		_, _, err := c.envelope.Open(logKey.Public())
		refused(t, what, err, c.saying)
	}
	_, _, err := good.Open()
	equal(t, errors.Is(err, checkpoint.ErrUnknownSigner), true)
}

func TestSignedPayloadThatIsNoHead(t *testing.T) {
	open := func(payloadType, payload string) (checkpoint.Head, error) {
		payload = strings.ReplaceAll(payload, "ROOT", `"rootHash":"`+head.Tree.Root.String()+`"`)
		got, _, err := errtest.Must(logKey.SignEnvelope(payloadType, []byte(payload))).OpenHead(logKey.Public())
		return got, err
	}
	for payload, saying := range map[string]string{
		`{`:                                  "not JSON",
		`null`:                               "treeSize",
		`{ROOT}`:                             "treeSize",
		`{ROOT,"treesize":3}`:                "treeSize",
		`{ROOT,"treeSize":null}`:             "treeSize",
		`{ROOT,"treeSize":"3"}`:              "treeSize",
		`{ROOT,"treeSize":-1}`:               "treeSize",
		`{ROOT,"treeSize":1.5}`:              "treeSize",
		`{ROOT,"treeSize":9007199254740992}`: "treeSize",
		`{"treeSize":3}`:                     "rootHash",
		`{"rootHash":null,"treeSize":3}`:     "rootHash",
		`{"rootHash":"ab","treeSize":3}`:     "rootHash",
		`{ROOT,"treeSize":3,"log":""}`:       "log is not a name",
		`{ROOT,"treeSize":3,"log":1}`:        "log is not a name",
	} {
		_, err := open(checkpoint.HeadType, payload)
		refused(t, payload, err, saying)
	}
	_, err := open("application/json", `{ROOT,"treeSize":3}`)
	refused(t, "another type", err, "not a tree head")

	// As in JavaScript, the last of a repeated member counts, and case matters.
	got, err := open(checkpoint.HeadType, `{ROOT,"treeSize":9,"treeSize":3,"TreeSize":4,"LOG":"x"}`)
	must(t, err)
	equal(t, got, checkpoint.Head{Tree: head.Tree})
}

func FuzzEnvelope(f *testing.F) {
	f.Add([]byte(fixture(f, "head.json")))
	f.Fuzz(func(t *testing.T, text []byte) {
		var e checkpoint.Envelope
		if json.Unmarshal(text, &e) != nil {
			return
		}
		// The key has signed one head, so nothing else may open.
		if got, _, err := e.OpenHead(logKey.Public()); err == nil {
			equal(t, got, head)
		}
	})
}

func FuzzHeadPayload(f *testing.F) {
	payload, err := errtest.Must(logKey.SignTreeHead(head)).UnverifiedPayload()
	must(f, err)
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		if got, err := errtest.Must(logKey.SignEnvelope(checkpoint.HeadType, payload)).UnverifiedHead(); err == nil {
			again, err := errtest.Must(logKey.SignTreeHead(got)).UnverifiedHead()
			must(t, err)
			again.Time = got.Time // signing rounds it
			equal(t, again, got)
		}
	})
}
