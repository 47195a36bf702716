package witness

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// maxBurst is how many of a day's requests a listed log may save up.
const maxBurst = 100

// tooManyError is how long a log that has used up its requests must wait.
type tooManyError time.Duration

func (e tooManyError) Error() string {
	return fmt.Sprintf("the log has used the requests that its list allows (qpd): wait %v", time.Duration(e).Round(time.Second))
}

// limits hold a listed log to its requests for a day. Anyone can replay a checkpoint,
// so a larger tree, which only the log can send, has an allowance of its own.
type limits struct {
	all, growing *rate.Limiter
	// lifted says that the witness's operator has named the log too.
	lifted atomic.Bool
}

func (l *limits) none() bool { return l == nil || l.lifted.Load() }

func newLimits(qpd int) *limits {
	if qpd == 0 {
		return nil
	}
	each := rate.Limit(float64(qpd) / (24 * time.Hour).Seconds())
	return &limits{all: rate.NewLimiter(each, min(qpd, maxBurst)), growing: rate.NewLimiter(each, min(qpd, maxBurst))}
}

// take counts a request that would be cosigned. So a 429 shows the log that the witness has seen no more than it.
func (l *limits) take(grows bool, now time.Time) error {
	if l.none() {
		return nil
	}
	limiter, allowed := l.all, l.all.AllowN(now, 1)
	if grows {
		limiter, allowed = l.growing, l.growing.AllowN(now, 1)
	}
	if !allowed {
		return tooManyError(untilAllowed(limiter, now))
	}
	return nil
}

// pace is what the witness announces. A log may use what it has saved up at one request a second.
func (l *limits) pace(now time.Time) time.Duration {
	if l.none() {
		return 0
	}
	return max(min(seconds(1/float64(l.all.Limit())), time.Second), untilAllowed(l.growing, now), time.Millisecond)
}

func untilAllowed(limiter *rate.Limiter, now time.Time) time.Duration {
	return seconds((1 - limiter.TokensAt(now)) / float64(limiter.Limit()))
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }
