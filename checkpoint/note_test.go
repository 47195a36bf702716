package checkpoint_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

func TestOpenNote(t *testing.T) {
	good := string(sign(t, logKey, head).Checkpoint)
	body, ours, _ := strings.Cut(good, "\n\n")
	_, theirs, _ := strings.Cut(string(sign(t, otherKey, head).Checkpoint), "\n\n")
	for _, note := range []string{good, good + theirs, good + strings.Repeat(theirs, 99), body + "\n\n" + theirs + ours} {
		tree, signer, err := checkpoint.Note(note).Open(logID, seededKey(2).Public(), logKey.Public())
		must(t, err)
		equal(t, tree, head.Tree)
		equal(t, signer, logKey.Public())
	}
	edited := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	tenant := checkpoint.Head{LogID: logID + "/tenant", Tree: head.Tree}
	for note, saying := range map[string]string{
		"":                                         "not a signed checkpoint",
		body + "\n":                                "not a signed checkpoint",
		strings.TrimSpace(good):                    "not a signed checkpoint",
		strings.ReplaceAll(good, "\n", "\r\n"):     "not a signed checkpoint",
		edited("\n3\n", "\n4\n"):                   "did not verify",
		edited("\n\n", "\nextension\n\n"):          "did not verify",
		edited("\n3\n", "\n03\n"):                  "not a checkpoint",
		edited("\n3\n", "\n-3\n"):                  "not a checkpoint",
		edited("\n3\n", "\n9007199254740992\n"):    "not a checkpoint",
		edited("\n\n", "\n\nextension\n\n"):        "not a checkpoint",
		logID + "\n3\nAAAA\n\n" + ours:             "not a checkpoint",
		good + strings.Repeat(theirs, 100):         "at most 100 signature lines",
		body + "\n\n" + theirs:                     "no trusted key",
		string(sign(t, logKey, tenant).Checkpoint): "not of",
	} {
		_, _, err := checkpoint.Note(note).Open(logID, logKey.Public())
		refused(t, note, err, saying)
	}
	_, _, err := checkpoint.Note(good).Open(logID)
	equal(t, errors.Is(err, checkpoint.ErrUnknownSigner), true)
}

func TestLogIDs(t *testing.T) {
	for _, id := range []string{"a", "журнал.example/1", strings.Repeat("x", 255)} {
		_, _, err := sign(t, logKey, checkpoint.Head{LogID: id}).Checkpoint.Open(id, logKey.Public())
		must(t, err)
	}
	for _, id := range []string{"", "a b", "a+b", "a\nb", "a\u00a0b", "a\u202eb", "\xff", strings.Repeat("x", 256)} {
		_, err := logKey.Sign(checkpoint.Head{LogID: id})
		refused(t, id, err, "cannot be a log id")
	}
}

func TestProofFilesAsEditorsSaveThem(t *testing.T) {
	clean := fixture(t, "leaf-1.tlog-proof")
	want := checkpoint.ProofFile{Inclusion: leaves.Inclusion(1), Checkpoint: sign(t, logKey, head).Checkpoint}
	path := filepath.Join(t.TempDir(), "saved.tlog-proof")
	for _, saved := range []string{
		clean,
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"\n\n" + clean + "\r\n\n",
		strings.TrimSpace(clean),
		strings.Replace(clean, "index", "extra AAAA\nindex", 1),
	} {
		must(t, os.WriteFile(path, []byte(saved), 0o600))
		text, err := disk.ReadText(path, 1<<20)
		must(t, err)
		got, err := checkpoint.ParseProofFile(text)
		must(t, err)
		equal(t, got, want)
	}
}

func TestDamagedProofFile(t *testing.T) {
	clean := fixture(t, "leaf-1.tlog-proof")
	for text, saying := range map[string]string{
		"":                                      "header",
		strings.Replace(clean, "@v1", "@v2", 1): "header",
		strings.Replace(clean, "x 1", "x a", 1): "index",
		strings.Replace(clean, "=\n", "\n", 1):  "base64",
		strings.ReplaceAll(clean, "\n", " \n"):  "ends with a space",
		strings.ReplaceAll(clean, "\n", "\r"):   "a lone CR",
		strings.Split(clean, "—")[0]:            "the proof's checkpoint",
	} {
		_, err := checkpoint.ParseProofFile([]byte(text))
		refused(t, text, err, saying)
	}
}

func FuzzNote(f *testing.F) {
	f.Add(string(sign(f, logKey, head).Checkpoint))
	f.Fuzz(func(t *testing.T, text string) {
		// The key has signed one tree, so nothing else may open.
		if tree, _, err := checkpoint.Note(text).Open(logID, logKey.Public()); err == nil {
			equal(t, tree, head.Tree)
		}
	})
}

func FuzzParseProofFile(f *testing.F) {
	f.Add([]byte(fixture(f, "leaf-1.tlog-proof")))
	f.Fuzz(func(t *testing.T, text []byte) {
		proof, err := checkpoint.ParseProofFile(text)
		if err != nil {
			return
		}
		again, err := checkpoint.ParseProofFile(proof.Bytes())
		must(t, err)
		equal(t, again.Inclusion, proof.Inclusion)
		if head.Tree.VerifyInclusion(leaves[1], proof.Inclusion) == nil {
			equal(t, proof.Inclusion, leaves.Inclusion(1))
		}
	})
}
