package recovery

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/api"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/backup"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

const serverTimeout = 500 * time.Millisecond

// serve runs a data on sockets that buffer little. answered gets each request's end.
func serve(t *testing.T, data Location) (url string, log *tlog.Log, answered chan struct{}) {
	host, err := installation.Start(t.Context(), installation.Config{Location: data, Key: testKey, Logger: quiet})
	must(t, err)
	log = host.Default().Log
	handler, answered := api.New(api.Config{Log: log, Tenants: host, AdminToken: "admin", Logger: quiet}), make(chan struct{}, 10)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// This is what the server's WriteTimeout does, but a refusal on a busy machine is spared.
		if r.Header.Get("Authorization") == "Bearer admin" {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(serverTimeout))
		}
		handler.ServeHTTP(w, r)
		answered <- struct{}{}
	}))
	server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		_ = conn.(*net.TCPConn).SetWriteBuffer(32 << 10)
		return ctx
	}
	server.Start()
	t.Cleanup(func() {
		server.Close()
		must(t, host.Close(context.Background()))
	})
	return server.URL, log, answered
}

func TestAppendsGoOnWhileABackupIsReadSlowly(t *testing.T) {
	t.Parallel()
	const size = 20_000
	url, log, answered := serve(t, newInstallation(t, size))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+backup.Route, nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer admin")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()

	for i := range 5 {
		_, _, err := log.Append(t.Context(), entries(naivetree.Range(size+100*i, size+100*(i+1)))...)
		must(t, err)
	}
	select {
	case <-answered:
		t.Fatal("the server was not kept waiting")
	case <-time.After(2 * serverTimeout):
	}
	out := newLocation(t)
	results, err := receive(t.Context(), response.Body, out.Dir)
	must(t, err)
	if len(results) != 2 || results[0].Head.Tree != naivetree.Range(0, size).Tree() || results[1].Head.Tree != naivetree.Range(-3, 0).Tree() {
		t.Fatalf("got %+v, want both logs as they were when the backup began", results)
	}
	wantSound(t, out)
	wantError(t, appendTo(t, out, tenant.Default, nil), "it is a copy")
	wantError(t, appendTo(t, out, "acme", nil), "it is a copy")

	_, err = Download(t.Context(), RunningLog{URL: url, Token: "guess"}, newLocation(t).Dir)
	wantError(t, err, "give --token-env the admin token")
	_, err = Download(t.Context(), RunningLog{URL: url + "/t/acme", Token: "other"}, newLocation(t).Dir)
	wantError(t, err, "no /t/TENANT")
}

func streamOf(t testing.TB, data Location) []byte {
	var stream bytes.Buffer
	must(t, withDatabase(t.Context(), data, installation.Read, stopLogd, func(db *installation.Database) error { return backup.Write(t.Context(), db, &stream) }))
	return stream.Bytes()
}

func TestABackupThatFailsLeavesNothing(t *testing.T) {
	t.Parallel()
	data := newInstallation(t, 300)
	stream, parent := streamOf(t, data), t.TempDir()
	out := filepath.Join(parent, "backup")
	_, err := receive(t.Context(), bytes.NewReader(stream[:len(stream)-1]), out)
	wantError(t, err, "cut short")

	leaf, other := naivetree.Leaf(5), naivetree.Leaf(1000)
	_, err = receive(t.Context(), bytes.NewReader(bytes.Replace(stream, leaf[:], other[:], 1)), out)
	wantError(t, err, "but the signed head has size 300")

	flip(t, filepath.Join(data.Dir, "log.db"), leaf[:], 0, 1)
	if _, err = Backup(t.Context(), data, out); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("got %v from a damaged log", err)
	}
	if len(contents(t, parent)) != 1 {
		t.Error("files were left")
	}

	must(t, os.Mkdir(out, 0o700))
	_, err = receive(t.Context(), bytes.NewReader(stream), out)
	wantError(t, err, "overwrites nothing")
}

func TestABackupNamesATenantThatIsLost(t *testing.T) {
	t.Parallel()
	data := newInstallation(t, 1)
	must(t, os.RemoveAll(filepath.Join(data.Dir, "tenants")))
	results, err := Backup(t.Context(), data, newLocation(t).Dir)
	if must(t, err); len(results) != 2 || results[1].Name != "acme" || len(results[1].Faults) != 1 {
		t.Fatalf("got %+v", results)
	}
}

type discard struct{}

func (discard) Leaves([]checkpoint.Hash) error { return nil }
func (discard) Record(storage.Record) error    { return nil }

func discardLog(_ backup.Log, readInto func(backup.Sink) error) error { return readInto(discard{}) }

func TestNoCutOrChangedStreamIsWhole(t *testing.T) {
	t.Parallel()
	stream := streamOf(t, newInstallation(t, 2))
	must(t, backup.Read(bytes.NewReader(stream), discardLog))
	for at := 0; at < len(stream); at += 1 + at/500 {
		changed := bytes.Clone(stream)
		changed[at] ^= 1
		for _, bad := range [][]byte{stream[:at], changed} {
			if backup.Read(bytes.NewReader(bad), discardLog) == nil {
				t.Fatalf("a fault at byte %d went unnoticed", at)
			}
		}
	}
	wantError(t, backup.Read(io.MultiReader(bytes.NewReader(stream), bytes.NewReader(stream)), discardLog), "changed")
	wantError(t, backup.Read(bytes.NewReader(bytes.Replace(stream, []byte("backup 1"), []byte("backup 3"), 1)), discardLog), "later format")
	wantError(t, backup.Read(bytes.NewReader(bytes.Replace(stream, []byte(`"acme"`), []byte(`"../a"`), 1)), discardLog), "start of a log")
}

func FuzzReadStream(f *testing.F) {
	f.Add(streamOf(f, newInstallation(f, 2)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		if backup.Read(bytes.NewReader(stream), discardLog) == nil && backup.Read(bytes.NewReader(stream[:len(stream)-1]), discardLog) == nil {
			t.Error("a stream is whole without its last byte")
		}
	})
}
