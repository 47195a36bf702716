package e2e

import (
	"bufio"
	"cmp"
	"crypto/ed25519"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/parallel"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
)

// BenchmarkChain submits a database of one synthetic chain to a new log, and
// verifies it online. Each time is a multiple of that for the bare signatures.
//
//	go test ./internal/test/e2e -run '^$' -bench Chain -benchtime 1x -timeout 1h
//
// RECEIPTLOG_BENCH_RECEIPTS sets the chain's length, and RECEIPTLOG_BENCH_DIR
// keeps the database, which is slow to make, for later runs.
func BenchmarkChain(b *testing.B) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("RECEIPTLOG_BENCH_RECEIPTS"), "100000"))
	must(b, err)
	bin := b.TempDir()
	if output, err := exec.Command("go", "build", "-o", bin, "../../../cmd/logd", "../../../cmd/logctl").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	database, key := benchDatabase(b, cmp.Or(os.Getenv("RECEIPTLOG_BENCH_DIR"), b.TempDir()), count)
	var bare time.Duration
	var submit, verify cost
	for b.Loop() {
		b.Setenv("XDG_STATE_HOME", b.TempDir())
		url := benchLog(b, bin)
		command := func(verb string) *exec.Cmd {
			return exec.Command(filepath.Join(bin, "logctl"), verb, database, "--issuer-key", key, "--log-url", url)
		}
		// The baseline is taken on both sides, in case the machine's load changes.
		bare += bareSignatures(b, count/2)
		submit.add(b, command("submit"), fmt.Sprintf("logged   %s  (chain bench, sequence 1 to %d)", database, count))
		verify.add(b, command("verify"), "RESULT: VERIFIED")
		bare += bareSignatures(b, count-count/2)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bare.Seconds()/float64(b.N), "signatures-s")
	submit.report(b, "submit", bare)
	verify.report(b, "verify", bare)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// benchDatabase writes the key last, so a directory that has it is complete.
func benchDatabase(b *testing.B, parent string, count int) (database, keyFile string) {
	dir := filepath.Join(parent, fmt.Sprint("chain-", count))
	database, keyFile = filepath.Join(dir, "receipts.db"), filepath.Join(dir, "issuer.pub")
	if _, err := os.Stat(keyFile); err == nil {
		return database, keyFile
	}
	must(b, cmp.Or(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)))
	chain, signed := chaintest.New("bench", chaintest.NewKey()), make(chan []chaintest.Receipt, 1)
	go func() {
		for left := count; left > 0; left -= 5000 {
			chain.Receipts = nil
			signed <- chain.Add(min(left, 5000)).Receipts
		}
		close(signed)
	}()
	writer := chaintest.OpenDatabase(b, database)
	for receipts := range signed {
		writer.Append(b, receipts...)
	}
	writer.Close(b)
	return database, chain.Key.Write(b, dir, "issuer.pub")
}

func benchLog(b *testing.B, bin string) (url string) {
	log := exec.Command(filepath.Join(bin, "logd"), "--data", filepath.Join(b.TempDir(), "log"), "--listen", "127.0.0.1:0")
	stdout, err := log.StdoutPipe()
	must(b, err)
	must(b, log.Start())
	b.Cleanup(func() {
		_ = log.Process.Kill()
		_ = log.Wait() // reports the kill
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(b, err)
	return regexp.MustCompile(`http://\S+`).FindString(line)
}

// bareSignatures times Ed25519 alone, on every core, over receipts that are ready in memory.
func bareSignatures(b *testing.B, count int) time.Duration {
	chain := chaintest.New("bench", chaintest.NewKey()).Add(256)
	key, messages, signatures := chain.Key.Public(), [][]byte{}, [][]byte{}
	for _, r := range chain.Receipts {
		message, signature := r.Signed()
		messages, signatures = append(messages, message), append(signatures, signature)
	}
	began := time.Now()
	parallel.OnAllCores(count, func(i int) {
		if i %= len(messages); !ed25519.Verify(key[:], messages[i], signatures[i]) {
			b.Error("a signature does not verify")
		}
	})
	return time.Since(began)
}

type cost struct {
	elapsed time.Duration
	peakKiB int
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// add reads the peak from /proc, since a child's rusage starts at its parent's peak.
func (c *cost) add(b *testing.B, cmd *exec.Cmd, want string) {
	var printed output
	cmd.Stdout, cmd.Stderr = &printed, &printed
	began, exited := time.Now(), make(chan error)
	must(b, cmd.Start())
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			if c.elapsed += time.Since(began); err != nil || !strings.Contains(printed.String(), want) {
				b.Fatalf("%s: %v, want %q in:\n%s", cmd, err, want, &printed)
			}
			return
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // Linux alone has it
			if match := peakLine.FindSubmatch(status); match != nil {
				peak, _ := strconv.Atoi(string(match[1]))
				c.peakKiB = max(c.peakKiB, peak)
			}
		}
	}
}

func (c *cost) report(b *testing.B, name string, bare time.Duration) {
	b.ReportMetric(c.elapsed.Seconds()/bare.Seconds(), name+"-x")
	if c.peakKiB > 0 {
		b.ReportMetric(float64(c.peakKiB)*1024/1e6, name+"-peak-MB")
	}
}
