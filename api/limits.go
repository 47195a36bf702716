package api

import (
	"net/http"
	"net/netip"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/wire/serverlimit"
)

// rateLimits holds a bucket for each log that has a limit and has been appended to.
type rateLimits struct {
	fallback float64
	buckets  sync.Map // a log's name to its *rate.Limiter
}

// take spends one request of a log's, which may come in bursts of two seconds' worth.
func (l *rateLimits) take(t *tenant.Tenant) error {
	limit := l.fallback
	if t.Plan.Rate != nil {
		limit = *t.Plan.Rate
	}
	if limit == 0 {
		return nil
	}
	found, _ := l.buckets.Load(t.Name)
	bucket, _ := found.(*rate.Limiter)
	if bucket == nil || bucket.Limit() != rate.Limit(limit) {
		bucket = rate.NewLimiter(rate.Limit(limit), max(1, int(2*limit)))
		if found != nil {
			l.buckets.Store(t.Name, bucket)
		} else {
			found, _ = l.buckets.LoadOrStore(t.Name, bucket)
			bucket = found.(*rate.Limiter)
		}
	}
	if bucket.Allow() {
		return nil
	}
	const longestWait = float64(24 * time.Hour)
	wait := time.Duration(min((1-bucket.Tokens())/limit*float64(time.Second), longestWait))
	return tooMany(wait, "too many appends; retry shortly. This log takes %g requests a second, and append-batch takes many leaves in one", limit)
}

const (
	freeGuesses   = 5
	guessInterval = time.Minute
	guessers      = 10_000
)

// guessLimits slows the guessing of the admin token, by address.
type guessLimits struct {
	mu      sync.Mutex
	buckets *lru.Cache[netip.Prefix, *rate.Limiter]
}

func newGuessLimits() *guessLimits {
	buckets, _ := lru.New[netip.Prefix, *rate.Limiter](guessers) // fails only for a size below 1
	return &guessLimits{buckets: buckets}
}

// allow counts a wrong guess, and says whether the client may learn how it did.
func (g *guessLimits) allow(r *http.Request, right bool) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := peer.Addr().Unmap()
	network, _ := address.Prefix(min(64, address.BitLen())) // an IPv6 client has a whole /64
	g.mu.Lock()
	defer g.mu.Unlock()
	bucket, guessed := g.buckets.Get(network)
	if right {
		// Nobody can lock out an operator on the machine itself.
		return !guessed || bucket.Tokens() >= 1 || whyNotLocal(r) == ""
	}
	if !guessed {
		bucket = rate.NewLimiter(rate.Every(guessInterval), freeGuesses)
		g.buckets.Add(network, bucket)
	}
	return bucket.Allow()
}

const (
	promptRefusalsPerSecond = 20
	promptRefusalsInABurst  = 100
	refusalDelay            = time.Second // the shortest Retry-After
)

// refusalDelays holds back the 429s of a log that gets many. Most of an append's cost is HTTP's, which
// a refusal has too, so clients that ask again at once would take the machine from the other logs.
type refusalDelays struct {
	prompt sync.Map // a log's name to its *rate.Limiter
}

func (h *refusalDelays) delay(r *http.Request, name string) {
	bucket, ok := h.prompt.Load(name)
	if !ok {
		bucket, _ = h.prompt.LoadOrStore(name, rate.NewLimiter(promptRefusalsPerSecond, promptRefusalsInABurst))
	}
	if bucket.(*rate.Limiter).Allow() {
		return
	}
	serverlimit.ReleaseBody(r)
	select {
	case <-time.After(refusalDelay):
	case <-r.Context().Done():
	}
}
