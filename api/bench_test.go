package api_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// load sends appends of new leaves over a fixed number of connections.
type load struct {
	b           *testing.B
	client      *http.Client
	connections int
	sent        atomic.Int64
}

func newLoad(b *testing.B, connections int) *load {
	transport := &http.Transport{MaxIdleConnsPerHost: connections}
	b.Cleanup(transport.CloseIdleConnections)
	return &load{b: b, client: &http.Client{Transport: transport, Timeout: time.Minute}, connections: connections}
}

// send makes one append. extra is more JSON members, each after a comma.
func (l *load) send(url, extra string) {
	body := fmt.Sprintf(`{"leafHash":"%s"%s}`, naivetree.Leaf(int(l.sent.Add(1))), extra)
	resp, err := l.client.Post(url+"/append", "application/json", strings.NewReader(body))
	if err != nil {
		l.b.Error(err)
		return
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		l.b.Errorf("got %d, %v", resp.StatusCode, err)
	}
}

func (l *load) run(url string, each int) time.Duration {
	started := time.Now()
	var senders sync.WaitGroup
	for range l.connections {
		senders.Go(func() {
			for range each {
				l.send(url, "")
			}
		})
	}
	senders.Wait()
	return time.Since(started)
}

// BenchmarkAppend alternates between a log on disk and a handler that does
// nothing, and reports the log's rate as a share of that handler's.
func BenchmarkAppend(b *testing.B) {
	const perRound = 256 * 40
	for _, connections := range []int{1, 64, 256} {
		b.Run(fmt.Sprintf("connections=%d", connections), func(b *testing.B) {
			log := logtest.Start(b, logtest.Options{})
			idle := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			b.Cleanup(idle.Close)
			load := newLoad(b, connections)
			load.run(log.URL, 1)
			load.run(idle.URL, 1)
			var logTime, idleTime time.Duration
			for b.Loop() {
				logTime += load.run(log.URL, perRound/connections)
				idleTime += load.run(idle.URL, perRound/connections)
			}
			if size := log.Log.View().Tree.Size; size != uint64(b.N*perRound+connections) {
				b.Errorf("the log has %d leaves", size)
			}
			b.ReportMetric(float64(b.N*perRound)/logTime.Seconds(), "appends/s")
			b.ReportMetric(100*idleTime.Seconds()/logTime.Seconds(), "%-of-idle-handler")
			b.ReportMetric(0, "ns/op")
		})
	}
}
