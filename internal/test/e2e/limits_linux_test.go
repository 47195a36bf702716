package e2e

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/packtest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// flood is 4 GiB of spaces, which counts what is read of it. A refusal is quick if that stays small.
type flood struct{ read atomic.Int64 }

func (f *flood) Read(p []byte) (int, error) {
	if f.read.Add(int64(len(p))) > 4<<30 {
		return 0, io.EOF
	}
	return copy(p, bytes.Repeat([]byte(" "), len(p))), nil
}

func (f *flood) wantCutOff(t *testing.T) {
	t.Helper()
	if read := f.read.Load(); read == 0 || read > 128<<20 {
		t.Errorf("%d bytes of the flood were taken", read)
	}
}

func TestFaultOfOversizedRequests(t *testing.T) {
	w := newWorkspace(t)
	log, witness := w.serve("logd").capMemory(serverCap), w.serve("logd witness").capMemory(serverCap)
	for server, routes := range map[*process][]string{log: {"/append", "/append-batch", "/lookup"}, witness: {wire.AddCheckpointPath, wire.HandoverPath}} {
		for _, route := range routes {
			answer, _ := io.ReadAll(server.sendRaw("POST " + route + " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 4000000000\r\n\r\n"))
			if !bytes.HasPrefix(answer, []byte("HTTP/1.1 413")) {
				t.Errorf("%s, with a length announced: %.100q", route, answer)
			}
			body := new(flood)
			// The server may hang up before the client has read the refusal.
			if answer, err := httpClient.Post(server.url+route, "", body); err == nil {
				if answer.Body.Close(); answer.StatusCode != http.StatusRequestEntityTooLarge {
					t.Errorf("%s, with no length: %s", route, answer.Status)
				}
			}
			body.wantCutOff(t)
		}
	}
	log.wantRefusal("/append", `{"leaf":"`+strings.Repeat("a", 65_536)+`"}`, 413, "65536")
	log.wantRefusal("/append-batch", batchOf(naivetree.Range(0, 10_001)), 400, "more than 10000")
	log.wantRefusal("/append-batch", `{"leaves":[`+strings.Repeat("{},", 1e6)+`{}]}`, 400, "more than 10000")
	log.wantRefusal("/lookup", `{"leafHashes":[`+strings.Repeat(`"",`, 1e6)+`""]}`, 400, "more than 10000")
	log.wantRefusal("/lookup", strings.Repeat("[", 4<<20), 400, "must be JSON")
	log.wantRefusal("/leaves?limit=10001", "", 400, "10000")
	log.wantRefusal("/audit?limit=1001", "", 400, "1000")
	if answer, _ := io.ReadAll(log.sendRaw("GET /head HTTP/1.1\r\nPadding: " + strings.Repeat("a", 32<<10) + "\r\n\r\n")); !bytes.HasPrefix(answer, []byte("HTTP/1.1 431")) {
		t.Errorf("large headers got %.100q", answer)
	}
	hashLine := strings.Repeat("A", 43) + "=\n"
	witness.wantRefusal(wire.AddCheckpointPath, "old 1\n"+strings.Repeat(hashLine, 64)+"\nlog\n2\n"+hashLine+"\n"+signatureLine, 400, "63")
	witness.wantRefusal(wire.AddCheckpointPath, "old 0\n\nlog\n2\n"+hashLine+"\n"+strings.Repeat(signatureLine, 101), 400, "at most 100 signature lines")
	witness.wantRefusal(wire.AddCheckpointPath, "old 0\n\nlog\n9007199254740992\n"+hashLine+"\n"+signatureLine, 400, "below 2^53")
	witness.wantRefusal(wire.HandoverPath, `{"handovers":`+emptyObjects(129)+"}", 400, "1 to 128 handovers")
	log.mustFetch("/append", `{"leaf":"a"}`)
}

func TestFaultOfOversizedAdminRequests(t *testing.T) {
	n := newTenancy(newWorkspace(t), "")
	n.log.capMemory(serverCap)
	n.log.url = strings.Replace(n.log.url, "://", "://admin:"+tenancyAdminToken+"@", 1)
	n.log.mustFetch("/admin/tenants", `{"id":"a"}`)
	n.log.wantRefusal("/admin/tenants", strings.Repeat(" ", 16<<10)+`{"id":"b"}`, 413, "16384")
	n.log.wantRefusal("/admin/tenants", `{"id":"`+strings.Repeat("b", 65)+`"}`, 400, "64")
	n.log.wantRefusal("/admin/tenants", `{"id":"b","logId":"`+strings.Repeat("b", 256)+`"}`, 400, "255 bytes")
	n.log.wantRefusal("/admin/tenants/a/tokens", `{"label":"`+strings.Repeat("b", 201)+`"}`, 400, "200 bytes")
	if judge.Long() {
		for range 1000 {
			n.log.mustFetch("/admin/tenants/a/tokens", `{"label":"b"}`)
		}
		n.log.wantRefusal("/admin/tenants/a/tokens", `{"label":"b"}`, 400, "at most 1000 tokens")
	}
}

// endless is a tail that goes on, in a sparse file, far past the memory cap.
const endless = "\x00"

// oversized is a file that is head, then count times body, then tail.
type oversized struct {
	name, head, body string
	count            int
	tail             string
	// command has %s for the file.
	command, want string
	long          bool
}

func oversizedFiles(t *testing.T) []oversized {
	open := func(file []byte) string { return strings.TrimSuffix(strings.TrimSpace(string(file)), "}") + `,"more":` }
	example := func(name string) string {
		file, err := os.ReadFile("../../../examples/" + name)
		check(t, err)
		return open(file)
	}
	custody, link := open(custodytest.NewIssuer().SDKReceipt().JSON()), open(chaintest.JSONL(chaintest.New("c", chaintest.NewKey()).Add(1).Receipts...))
	logs := linesOfKeys(10_000, func(i int, key checkpoint.PublicKey) string { return "log " + key.VerifierKey(fmt.Sprint("log", i)) })
	witnesses := linesOfKeys(97, func(i int, key checkpoint.PublicKey) string {
		vkey, err := key.WitnessKey("w")
		check(t, err)
		return fmt.Sprint("witness w", i, " ", vkey)
	})
	issuer := custodytest.NewIssuer()
	grant := custodytest.Sign(issuer.Principal, custodytest.DelegationType, issuer.Grant())
	for range 4 {
		grant = custodytest.Sign(issuer.Principal, custodytest.DelegationType, issuer.Grant().Set("parent", grant))
	}
	grants := string(issuer.Seal(issuer.Gateway().Set("delegation.envelope", grant)).JSON())
	deep := issuer.SDKReceipt()
	deep.Envelope = errtest.Must(issuer.Key.SignEnvelope(deep.Envelope.PayloadType, bytes.Repeat([]byte("["), 1001)))
	evidence := `{"version":1,"publicKeyPems":[` + jsonOf(t, issuer.Key.Public()) + `],"handovers":` + emptyObjects(101) + "}"
	kibibyte, verify := strings.Repeat("a", 1024), "logctl verify %s"
	files := []oversized{
		{"a policy's size", "", "# " + kibibyte + "\n", 1 << 10, "", "logctl verify receipt.json --policy %s", "larger than", false},
		{"a policy's definitions", logs, "", 0, "quorum none\n", "logctl verify receipt.json --policy %s", "at most 10000 definitions", false},
		{"a policy's witnesses", witnesses, "", 0, "quorum none\n", "logctl verify receipt.json --policy %s", "at most 96 witnesses", false},
		{"the size of logd's policy", "", "", 0, endless, "logd --policy %s" + anyPort, "1048576 bytes", false},
		{"the size of logd's key", "", "", 0, endless, "logd --key %s" + anyPort, "65536 bytes", false},
		{"a certificate's size", "", "", 0, endless, "logd --tls-cert %s --tls-key receipt.json" + anyPort, "1048576 bytes", false},
		{"an evidence file's size", "", "", 0, endless, "logctl audit %s", "1048576 bytes", false},
		{"an evidence file's handovers", evidence, "", 0, "", "logctl audit %s", "at most 100 are followed", false},
		{"a chain of grants", grants, "", 0, "", verify, "the 4 grants allowed", false},
		{"a signed payload's nesting", string(deep.JSON()), "", 0, "", verify, "more than 1000 deep", false},
		{"a disclosure's size", "", "", 0, endless, "logctl verify receipt.json --disclose %s", "33554432 bytes", true},
		{"a key's size", "", kibibyte, 65, "", "logctl verify receipt.json --log-key %s", "larger than", false},
		{"Agentics receipts", `{"receipts":[`, `{"event_id":"a","event_hash":"b","prev_hash":"d","hash_version":1,"legacy_ref":1},`, 200_001, "{}]}", verify, "200000", true},
		{"a line of log.jsonl", `"`, kibibyte, 65 << 10, endless, "logctl verify receipt.json --log %s", "67108864 bytes", true},
	}
	for format, head := range map[string]string{
		"agent-custody": custody, "Agent Receipts": link, "Agentics": example("agentics-receipts.json"), "Liyagent": example("liyagent-bundle.json"),
	} {
		files = append(files,
			oversized{format + " size", head + `"`, kibibyte, 65 << 10, endless, verify, " MiB", true},
			oversized{format + " values", head + "[", "0,", 2e6, "0]}", verify, "more than 2000000 values", true},
			oversized{format + " nesting", head, "[", 1 << 20, "", verify, "more than 1000 deep", false})
	}
	return files
}

func (w *workspace) wantRefused(command string, words ...string) {
	w.t.Helper()
	most := serverCap
	if strings.HasPrefix(command, "logctl") {
		most = logctlCap
	}
	p := w.spawn("%s", command).capMemory(most)
	eventually(w.t, command+" exits", p.hasExited)
	if text := p.wait(max(1, p.cmd.ProcessState.ExitCode()), words...); strings.Contains(text, "fatal error") {
		w.t.Errorf("%s printed %.300s", command, text)
	}
	w.t.Logf("refused after %v of processor time", (p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()).Round(time.Millisecond))
}

func TestFaultOfOversizedFiles(t *testing.T) {
	w := newWorkspace(t)
	for _, c := range oversizedFiles(t) {
		if c.long && !judge.Long() {
			continue
		}
		w.subtest(c.name, func(w *workspace) {
			w.write("receipt.json", custodytest.NewIssuer().SDKReceipt().JSON())
			w.write("file.json", []byte(c.head+strings.Repeat(c.body, c.count)+c.tail))
			if c.tail == endless {
				check(w.t, os.Truncate(w.path("file.json"), 4<<30))
			}
			w.wantRefused(fmt.Sprintf(c.command, "file.json"), c.want)
		})
	}
}

func TestFaultOfOversizedPacks(t *testing.T) {
	w := newWorkspace(t)
	log := w.serve("logd")
	w.write("file", []byte("a"))
	w.run("logctl submit file --log-url "+log.url, 0)
	w.run("logctl pack file --out sound --log-url "+log.url, 0)
	entries := packtest.Unpack(t, w.read("sound"))
	// claiming adds an entry that says it unpacks to size.
	claiming := func(name string, size uint64) func(*zip.Writer) {
		return func(archive *zip.Writer) {
			_, err := archive.CreateRaw(&zip.FileHeader{Name: name, Method: zip.Deflate, UncompressedSize64: size})
			check(t, err)
		}
	}
	withLog := func(change func(*pack.Log)) []byte {
		var log pack.Log
		check(t, json.Unmarshal(entries.Get("log.json"), &log))
		change(&log)
		return entries.With("log.json", []byte(jsonOf(t, log))).Pack(t)
	}
	key, err := checkpoint.ParsePrivateKey(w.read("receiptlog-data/log.key"))
	check(t, err)
	manyFiles := func(count int) []byte {
		return entries.Pack(t, func(archive *zip.Writer) {
			for i := range count {
				claiming(fmt.Sprint("files/", i), 0)(archive)
			}
		})
	}
	packs := map[string][]byte{
		"16 GiB":                   entries.Pack(t, claiming("files/large", 16<<30)),
		"128 MiB":                  entries.Without("heads.jsonl").Pack(t, claiming("heads.jsonl", 1<<30)),
		"larger than 1 MiB":        entries.Without("log.json").Pack(t, claiming("log.json", 1<<30)),
		"at most 1024 bytes":       entries.Plus("files/"+strings.Repeat("a", 1025), nil).Pack(t),
		"longer than 1 MiB":        entries.With("heads.jsonl", bytes.Repeat([]byte(" "), 1<<20+1)).Pack(t),
		"at most 8 signatures":     entries.With("heads.jsonl", []byte(`{"treeHead":{"signatures":`+emptyObjects(9)+"}}")).Pack(t),
		"at most 100 are followed": withLog(func(log *pack.Log) { log.Handovers = make([]checkpoint.Envelope, 101) }),
		"at most 134217728": withLog(func(log *pack.Log) {
			head, err := log.TreeHead.UnverifiedHead()
			check(t, err)
			head.Tree.Size = 1<<27 + 1
			signed, err := key.Sign(head)
			check(t, err)
			log.Head = wire.Head{TreeHead: signed.TreeHead, Checkpoint: signed.Checkpoint}
		}),
	}
	if judge.Long() {
		packs["200000"] = entries.With("heads.jsonl", bytes.Repeat([]byte("{}\n"), 10e6)).Pack(t)
		packs["250000 files"] = manyFiles(250_000)
		packs["at most 64 MiB"] = manyFiles(2_000_000)
	}
	for want, content := range packs {
		w.write("pack", content)
		t.Run(want, func(t *testing.T) {
			(&workspace{t: t, dir: w.dir, env: w.env}).wantRefused("logctl verify pack --log-key receiptlog-data/log.pub", want)
		})
	}
}

// floodingServer answers every request with a flood, compressed or not.
func floodingServer(t *testing.T, compressed bool) (url string, body *flood) {
	body = new(flood)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var out io.Writer = w
		if compressed {
			w.Header().Set("Content-Encoding", "gzip")
			out, _ = gzip.NewWriterLevel(flushing{w}, gzip.BestSpeed)
		}
		_, _ = io.Copy(out, body) // until the client hangs up
	}))
	t.Cleanup(server.Close)
	return server.URL, body
}

type flushing struct{ http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	defer f.ResponseWriter.(http.Flusher).Flush()
	return f.ResponseWriter.Write(p)
}

func TestFaultOfOversizedAnswers(t *testing.T) {
	w := newWorkspace(t)
	for _, compressed := range judge.Scale([]bool{false}, []bool{false, true}) {
		for name, ask := range map[string]func(w *workspace, url string){
			"a log to logctl": func(w *workspace, url string) {
				w.write("file", []byte("a"))
				w.wantRefused("logctl verify file --log-url "+url, "more than 4 MiB")
			},
			"a log to a witness": func(w *workspace, url string) {
				w.serve("logd witness --poll 1h --log-url %s", url).capMemory(serverCap).await("more than|larger than")
			},
			"a witness to a log": func(w *workspace, url string) {
				key, err := chaintest.NewKey().Public().WitnessKey("w")
				check(w.t, err)
				w.write("policy", fmt.Appendf(nil, "witness w %s %s\nquorum w\n", key, url))
				log := w.serve("logd --policy policy").capMemory(serverCap)
				log.await("more than|larger than|longer than")
				log.mustFetch("/append", `{"leaf":"a"}`)
			},
			"a witness to logctl": func(w *workspace, url string) {
				log := w.serve("logd")
				w.write("file", []byte("a"))
				w.run("logctl submit file --log-url "+log.url, 0)
				// No policy needs this witness, so the verdict stands without it.
				w.spawn("logctl verify file --log-url %s --witness-url %s", log.url, url).capMemory(logctlCap).wait(0, "more than 4 MiB")
			},
		} {
			w.subtest(fmt.Sprintf("%s, gzip %v", name, compressed), func(w *workspace) {
				url, body := floodingServer(w.t, compressed)
				ask(w, url)
				body.wantCutOff(w.t)
			})
		}
	}
}
