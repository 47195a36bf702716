package steady_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/receiptlog/receiptlog/internal/cli/steady"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

var start = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// machine has a wall clock that is wrong by off.
type machine struct {
	*steady.Clock
	elapsed, off time.Duration
	said         strings.Builder
}

func boot(off time.Duration) *machine {
	m := &machine{off: off}
	m.Clock = steady.NewFrom(slog.New(slog.NewTextHandler(&m.said, nil)), func() (time.Time, time.Duration) {
		return start.Add(m.elapsed + m.off), m.elapsed
	})
	return m
}

func (m *machine) start(t *testing.T, dir string) error {
	err := m.CheckStart(dir)
	if err == nil {
		m.RecordRun(t.Context(), dir)
	}
	return err
}

func TestWhichStepsAreFollowed(t *testing.T) {
	type step struct{ wait, off, want time.Duration }
	for name, c := range map[string]struct {
		boot  time.Duration
		steps []step
		said  string
	}{
		"drift":                   {0, []step{{day, time.Second, time.Second}, {day, -time.Second, -time.Second}}, ""},
		"a weekend asleep":        {0, []step{{time.Hour, 3 * day, 3 * day}}, "following a step"},
		"a year ahead and back":   {0, []step{{time.Hour, year, 0}, {40 * day, year, 0}, {time.Hour, 0, 0}}, "jumped far ahead"},
		"an hour back, undone":    {0, []step{{time.Hour, -time.Hour, 0}, {time.Hour, -time.Hour, 0}, {time.Hour, 0, 0}}, "right again"},
		"an hour back, for good":  {0, []step{{time.Hour, -time.Hour, 0}, {day, -time.Hour, -time.Hour}}, "set back"},
		"a day ahead, undone":     {0, []step{{time.Hour, day, day}, {time.Hour, 0, 0}}, "following a step"},
		"a year back for days":    {0, []step{{time.Hour, -year, 0}, {day, -year, -year}, {day, 0, 0}}, "set back"},
		"first set after a start": {-56 * year, []step{{time.Minute, 0, 0}, {time.Hour, year, 0}, {time.Hour, 0, 0}, {time.Hour, -56 * year, 0}}, "following a step"},
	} {
		m := boot(c.boot)
		for i, s := range c.steps {
			m.elapsed, m.off = m.elapsed+s.wait, s.off
			if got := m.Now().Sub(start.Add(m.elapsed)); got != s.want {
				t.Errorf("%s, step %d: off by %v, want %v", name, i, got, s.want)
			}
		}
		if said := m.said.String(); !strings.Contains(said, c.said) || (c.said == "") != (said == "") {
			t.Errorf("%s: said %q, want %q", name, said, c.said)
		}
	}
}

func TestTheMachinesOwnClockIsPassedOn(t *testing.T) {
	before := time.Now()
	if now := steady.New(slog.Default()).Now(); now.Before(before) || now.After(time.Now()) {
		t.Errorf("%v, just after %v", now, before)
	}
}

func TestAStartFarAheadIsRefusedUntilTheLastRunIsDeleted(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, steady.FileName)
	for i, c := range []struct {
		off     time.Duration
		refused bool
	}{{0, false}, {year, true}, {29 * day, false}, {-year, false}, {58 * day, false}, {year, true}} {
		err := boot(c.off).start(t, dir)
		if (err != nil) != c.refused || (c.refused && !strings.Contains(err.Error(), "delete "+file)) {
			t.Errorf("start %d: %v", i, err)
		}
	}
	for _, err := range []error{os.Remove(file), boot(year).start(t, dir), os.WriteFile(file, []byte{0}, 0o600), boot(0).start(t, dir)} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestAClockThatStartsBehindMayBeCorrected(t *testing.T) {
	dir, late := t.TempDir(), boot(-100*day)
	for _, m := range []*machine{boot(0), late} {
		if err := m.start(t, dir); err != nil {
			t.Fatal(err)
		}
	}
	if late.off = 20 * day; !late.Now().Equal(start.Add(20 * day)) {
		t.Errorf("after the correction it is %v", late.Now())
	}
}

func TestALongRunIsNoLongPause(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		for _, run := range []time.Duration{90 * time.Minute, 0} {
			steady.New(slog.Default()).RecordRun(t.Context(), dir)
			time.Sleep(run)
			if text, _ := os.ReadFile(filepath.Join(dir, steady.FileName)); !strings.Contains(string(text), "2026-06-01T01:") {
				t.Errorf("the file says %q", text)
			}
		}
	})
}
