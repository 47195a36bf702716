package api

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/receiptlog/receiptlog/internal/wire/serverlimit"
)

func TestAClientThatIgnoresItsLimitIsHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quiet := slog.New(slog.DiscardHandler)
		handler := New(Config{Log: logOfOneLeaf(t, quiet), Open: true, RateLimit: 0.001, Logger: quiet})
		ask := func(body string, status int, after time.Duration) {
			t.Helper()
			began, w := time.Now(), httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(post, "/append", strings.NewReader(body)))
			if took := time.Since(began); w.Code != status || took != after || (w.Header().Get("Retry-After") == "") == (status == 429) {
				t.Fatalf("got %d %v after %v, want %d after %v", w.Code, w.Header(), took, status, after)
			}
		}
		ask(`{"leaf":"a"}`, 200, 0)
		for _, prompt := range []int{100, 20, 20} {
			for range prompt {
				ask(`{"leaf":"b"}`, 429, 0)
			}
			ask(`{"leaf":"b"}`, 429, time.Second)
		}
	})
}

func TestARequestThatIsHeldBackTakesNothingFromOtherLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 100_000
		var held refusalDelays
		handler := serverlimit.Bodies(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				t.Error(err)
			}
			held.delay(r, r.URL.Path)
		}), size)
		refuse := func(log string) {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(post, log, strings.NewReader(strings.Repeat("a", size))))
		}
		for range promptRefusalsInABurst {
			refuse("/noisy")
		}
		began := time.Now()
		go refuse("/noisy")
		synctest.Wait()
		if refuse("/other"); time.Since(began) != 0 {
			t.Error("another log's refusal was delayed")
		}
		time.Sleep(refusalDelay)
	})
}
