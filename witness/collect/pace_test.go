package collect

import (
	"errors"
	"net/url"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

func peerAt(address string) *peer {
	return &peer{server: remote.Server{Base: errtest.Must(url.Parse(address))}}
}

func TestThePace(t *testing.T) {
	const far, near = "https://witness.example.org/", "http://127.0.0.1:8788/"
	for _, c := range []struct {
		url            string
		set, announced *time.Duration
		want           time.Duration
	}{
		{far, nil, nil, time.Second},
		{near, nil, nil, 0},
		{"http://localhost/", nil, nil, 0},
		{far, nil, new(time.Duration(0)), 0},
		{near, nil, new(time.Minute), time.Minute},
		{near, new(time.Hour), new(time.Duration(0)), time.Hour},
		{far, new(time.Duration(0)), nil, 0},
	} {
		p := peerAt(c.url)
		if p.set, p.announced = c.set, c.announced; p.pace() != c.want {
			t.Errorf("%+v: got %v", c, p.pace())
		}
	}
}

func TestThePauseAfterAFailure(t *testing.T) {
	for name, c := range map[string]struct {
		failure     error
		ours        bool
		first, last time.Duration
	}{
		"403":          {&remote.StatusError{Code: 403}, false, 2 * time.Minute, 15 * time.Minute},
		"404":          {&remote.StatusError{Code: 404}, false, 2 * time.Minute, 15 * time.Minute},
		"429":          {&remote.StatusError{Code: 429}, true, 2 * time.Minute, 15 * time.Minute},
		"not enrolled": {&remote.StatusError{Code: 404}, true, time.Second, 15 * time.Minute},
		"an hour":      {&remote.StatusError{Code: 429, RetryAfter: time.Hour}, false, time.Hour, time.Hour},
		"a moment":     {&remote.StatusError{Code: 503, RetryAfter: 2 * time.Second}, false, 2 * time.Second, 2 * time.Second},
		"a year":       {&remote.StatusError{Code: 429, RetryAfter: 365 * 24 * time.Hour}, false, 24 * time.Hour, 24 * time.Hour},
		"unreachable":  {errors.New("no route"), false, 50 * time.Millisecond, time.Second},
	} {
		p, now := peerAt("http://127.0.0.1/"), time.Unix(1e9, 0)
		if c.ours {
			p.announced = new(time.Duration(0))
		}
		p.pause(c.failure, now, false)
		first := p.dueAt().Sub(now)
		for range 100 {
			p.pause(c.failure, now, false)
		}
		if last := p.dueAt().Sub(now); first != c.first || last != c.last {
			t.Errorf("%s: from %v to %v", name, first, last)
		}
	}
}
