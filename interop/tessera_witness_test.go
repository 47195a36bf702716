package interop

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"
)

const tesseraOrigin = "example.com/tessera"

// ourWitness is a running logd witness, with the policy that its banner gives Tessera.
type ourWitness struct {
	url    string
	policy tessera.WitnessGroup
}

func startOurWitness(t *testing.T, args ...string) ourWitness {
	t.Helper()
	args = append([]string{"witness", "--data", t.TempDir(), "--listen", "127.0.0.1:0"}, args...)
	line := start(t, logdProgram, args, regexp.MustCompile(`^witness .*`))[0]
	words := strings.Fields(line)
	policy, err := tessera.NewWitnessGroupFromPolicy([]byte(line + "\nquorum " + words[1] + "\n"))
	check(t, err)
	return ourWitness{url: words[3], policy: policy}
}

// hasCosigned asks the monitoring route.
func (w ourWitness) hasCosigned(t *testing.T, size int) bool {
	t.Helper()
	answer, err := http.Get(fmt.Sprintf("%s/%x/checkpoint", w.url, sha256.Sum256([]byte(tesseraOrigin))))
	check(t, err)
	defer answer.Body.Close()
	signed, err := io.ReadAll(answer.Body)
	check(t, err)
	return strings.HasPrefix(string(signed), fmt.Sprintf("%s\n%d\n", tesseraOrigin, size)) && w.policy.Satisfied(signed)
}

// growTessera opens the POSIX log in dir anew, adds entries up to size, and returns the checkpoint that it publishes.
func growTessera(t *testing.T, dir string, options *tessera.AppendOptions, from, size int) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	driver, err := posix.New(ctx, posix.Config{Path: dir})
	check(t, err)
	appender, shutdown, reader, err := tessera.NewAppender(ctx, driver, options)
	check(t, err)
	var last tessera.IndexFuture
	for i := from; i < size; i++ {
		last = appender.Add(ctx, tessera.NewEntry([]byte(strconv.Itoa(i))))
	}
	_, published, err := tessera.NewPublicationAwaiter(ctx, reader.ReadCheckpoint, 10*time.Millisecond).Await(ctx, last)
	check(t, err)
	check(t, shutdown(ctx))
	return published
}

func tesseraOptions(t *testing.T) (options *tessera.AppendOptions, vkey string) {
	t.Helper()
	skey, vkey, err := note.GenerateKey(rand.Reader, tesseraOrigin)
	check(t, err)
	signer, err := note.NewSigner(skey)
	check(t, err)
	return tessera.NewAppendOptions().WithCheckpointSigner(signer).WithCheckpointInterval(100*time.Millisecond).
		WithBatching(1000, 10*time.Millisecond), vkey
}

func TestOurWitnessCosignsForTessera(t *testing.T) {
	options, vkey := tesseraOptions(t)
	witness, dir, from := startOurWitness(t, "--log-vkey", vkey), t.TempDir(), 0
	options.WithWitnesses(witness.policy, &tessera.WitnessOptions{Timeout: patience})
	// Each opening forgets the witness's size, and has to learn it from a 409.
	for _, size := range []int{3, 300, 301} {
		if published := growTessera(t, dir, options, from, size); !witness.policy.Satisfied(published) || !witness.hasCosigned(t, size) {
			t.Fatalf("at size %d Tessera published:\n%s", size, published)
		}
		from = size
	}
}

func TestOurWitnessPollsTesserasFiles(t *testing.T) {
	options, vkey := tesseraOptions(t)
	dir, from := t.TempDir(), 0
	files := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(files.Close)
	witness := startOurWitness(t, "--log-vkey", vkey, "--log-url", files.URL, "--poll", "20ms")
	for _, size := range []int{3, 300, 301} {
		growTessera(t, dir, options, from, size)
		eventually(t, fmt.Sprint(size, " leaves are cosigned"), func() bool { return witness.hasCosigned(t, size) })
		from = size
	}
}
