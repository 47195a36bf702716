package logctl

import (
	"archive/zip"
	"bytes"
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	cosig "github.com/transparency-dev/formats/note"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/jstest"
	"github.com/receiptlog/receiptlog/verify"
)

// libraryLacks has all that may make the JavaScript library's verdict differ from logctl's, by what its result then says.
var libraryLacks = map[string]verify.Verdict{
	"Only logctl checks":                verify.PartlyChecked,
	"which only logctl opens":           noVerdict,
	"There is no option":                noVerdict,
	"lists several logs":                noVerdict,
	"only logctl checks how far a copy": verify.PartlyChecked,
}

// askLibrary requires the library to give logctl's verdict. Where it lacks something, it must say so, and be no more favourable.
func askLibrary(t *testing.T, now time.Time, args []string, logctls verify.Verdict) {
	t.Helper()
	verdict, shown := jstest.Verify(t, now, args...)
	got := cmp.Or(verify.Verdict(verdict), noVerdict)
	favour := []verify.Verdict{noVerdict, verify.NotVerified, verify.PartlyChecked, verify.Logged, verify.Verified}
	for phrase, instead := range libraryLacks {
		if got == instead && strings.Contains(shown, phrase) && slices.Index(favour, got) < slices.Index(favour, logctls) {
			return
		}
	}
	if got != logctls {
		t.Errorf("the library, %q: got %q, want %q:\n%s", args, got, logctls, shown)
	}
}

func TestTheLibraryIsAsStrictWithAPacksRecords(t *testing.T) {
	s := newPackScene(t, 0)
	sound := s.unpack(s.pack(0, "", s.submit(chaintest.New("a", s.issuer).Add(2))))
	for _, swap := range [][2]string{{"{", `{"handovers":"x",`}, {`"publicKeyPems":[`, `"publicKeyPems":["junk",`}} {
		s.verify(2, "log.json", s.repack(sound.With("log.json", bytes.Replace(sound.Get("log.json"), []byte(swap[0]), []byte(swap[1]), 1))))
	}
	s.verify(2, "database", s.repack(sound.Plus("files/notes.bin", []byte("SQLite format 3\x00 CREATE TABLE notes"))))
	s.verify(2, "no pack may have", s.file("a.pack", sound.Pack(t, func(archive *zip.Writer) {
		header := &zip.FileHeader{Name: "files/odd"}
		header.SetMode(fs.ModeDir)
		errtest.Must(archive.CreateHeader(header))
	})))
}

func TestTheLibraryReadsStoredProofsAsLogctlDoes(t *testing.T) {
	s, other, proofs := newPackScene(t, 1), newPackScene(t, 0), t.TempDir()
	file := s.file("a.txt", []byte("logged"))
	s.run(0, "", "submit", file, "--log-url", s.log.URL, "--proofs", proofs, "--witnessed")
	own := errtest.Must(filepath.Glob(filepath.Join(proofs, "*")))[0]
	sound := s.content(own)
	check := func(code int, flags ...string) {
		t.Helper()
		args := append([]string{file, "--proofs", proofs}, flags...)
		s.run(code, "", append([]string{"verify"}, args...)...)
		s.askLibrary(args)
	}

	foreign := t.TempDir()
	other.run(0, "", "submit", s.file("b.txt", []byte("elsewhere")), "--log-url", other.log.URL, "--proofs", foreign)
	stray := bytes.ReplaceAll(s.content(errtest.Must(filepath.Glob(filepath.Join(foreign, "*")))[0]), []byte("acme"), []byte("other"))
	write(t, proofs, strings.Repeat("0", 64)+".tlog-proof", stray)
	check(0, s.keyFlag)

	// The library cannot tell whether a cosignature under such a key is true.
	_, quantumSafe, err := cosig.GenerateMLDSAKey("pq")
	if err != nil {
		t.Fatal(err)
	}
	mixed := "--policy=" + s.file("policy", bytes.Replace(s.policy("any", ""), []byte("group g any"), []byte("witness pq "+quantumSafe+"\ngroup g any pq"), 1))
	check(0, mixed)
	if verdict, shown := jstest.Verify(t, time.Now(), file, "--proofs", proofs, mixed); verdict != string(verify.PartlyChecked) {
		t.Errorf("under a policy with an ML-DSA witness: %s", shown)
	}

	for _, swap := range [][2]string{{"=\n— ", "\n— "}, {"\nindex", "\nextra =a=\nindex"}, {"\n— ", "\n— a+b AAAAAAAA\n— "}} {
		write(t, proofs, filepath.Base(own), bytes.Replace(sound, []byte(swap[0]), []byte(swap[1]), 1))
		check(1, s.keyFlag)
	}
}
