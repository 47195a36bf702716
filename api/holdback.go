package api

import (
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/receiptlog/receiptlog/internal/wire/serverlimit"
)

const (
	promptRefusalsPerSecond = 20
	promptRefusalsInABurst  = 100
	holdbackTime            = time.Second // the shortest Retry-After
)

// holdback delays the 429s of a log that gets many. Most of an append's cost is HTTP's, which
// a refusal has too, so clients that ask again at once would take the machine from the other logs.
type holdback struct {
	prompt sync.Map // a log's name to its *rate.Limiter
}

func (h *holdback) delay(r *http.Request, name string) {
	bucket, ok := h.prompt.Load(name)
	if !ok {
		bucket, _ = h.prompt.LoadOrStore(name, rate.NewLimiter(promptRefusalsPerSecond, promptRefusalsInABurst))
	}
	if bucket.(*rate.Limiter).Allow() {
		return
	}
	serverlimit.ReleaseBody(r)
	select {
	case <-time.After(holdbackTime):
	case <-r.Context().Done():
	}
}
