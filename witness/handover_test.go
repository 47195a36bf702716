package witness

import (
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestAChainOfHandovers(t *testing.T) {
	t.Parallel()
	a, b, c := newSigner(origin), newSigner(origin), newSigner(origin)
	ab, bc := a.handOver(b, honest(5)), b.handOver(c, honest(7))
	f := start(t, Config{Logs: a.logs()})
	f.push(200, a.and(b).request(0, honest(4)))
	f.push(403, c.request(4, honest(9)))
	f.handOvers(403, bc)
	f.handOvers(200, ab, bc)
	f.handOvers(200, ab, bc)
	f.push(422, c.request(4, honest(6)))
	f.push(200, c.request(4, honest(9)))
	f = f.restart(a.logs())
	f.handOvers(200, ab)
	f.push(403, a.request(9, honest(10)))
	f.push(403, b.request(9, honest(10)))
	f.push(200, b.and(c).request(9, honest(10)))
	f.handOvers(409, c.handOver(a, honest(10)))
	f.wantNoAlarm()

	late := start(t, Config{Logs: c.logs()})
	late.handOvers(200, ab, bc)
	late.push(403, a.request(0, honest(1)))
}

func TestHandoversThatProveNothing(t *testing.T) {
	t.Parallel()
	a, b := newSigner(origin), newSigner(origin)
	f := start(t, Config{Logs: a.logs()})
	unilateral := a.handOver(b, nil)
	unilateral.Signatures = unilateral.Signatures[1:]
	elsewhere := signer{"example.com/other", a.keys}.handOver(b, nil)
	f.want(400, wire.HandoverPath, "[")
	f.handOvers(400)
	f.handOvers(400, unilateral)
	f.handOvers(400, a.handOver(b, nil), elsewhere)
	f.handOvers(404, elsewhere)
	f.handOvers(403, newSigner(origin).handOver(b, nil))
	f.push(403, b.request(0, honest(1)))
	f.push(200, a.request(0, honest(1)))
	f.wantNoAlarm()
}

func TestAHandoverCannotTakeBackWhatItsKeySigned(t *testing.T) {
	t.Parallel()
	for _, at := range []naivetree.Leaves{honest(4), forked(5)} {
		a, b := newSigner(origin), newSigner(origin)
		f := start(t, Config{Logs: a.logs()})
		f.push(200, a.request(0, honest(5)))
		f.handOvers(409, a.handOver(b, at))
		if got := read[alarm](f, originAlarm); got.Kind != kindHandover || len(got.Handovers) != 1 || got.Known.Checkpoint != a.sign(honest(5).Tree()).Checkpoint {
			t.Errorf("the alarm is %+v", got)
		}
		f.push(403, b.request(5, honest(6)))
		f.push(200, a.request(5, honest(6)))
	}
}

func TestAHandoverMayBeBehindWhatTheNewKeySigned(t *testing.T) {
	t.Parallel()
	a, b := newSigner(origin), newSigner(origin)
	both := start(t, Config{Logs: Logs{VerifierKeys: []string{a.vkey(), b.vkey()}}})
	both.push(200, a.request(0, honest(3)))
	both.push(200, b.request(3, honest(9)))
	one := start(t, Config{Logs: a.logs()})
	one.push(200, a.and(b).request(0, honest(9)))
	for _, f := range []*fixture{both, one} {
		f.handOvers(200, a.handOver(b, honest(5)))
		f.push(403, a.request(9, honest(10)))
		f.push(200, b.request(9, honest(10)))
		f.wantNoAlarm()
	}
}

func TestAKeyHandsOverOnce(t *testing.T) {
	t.Parallel()
	a, b := newSigner(origin), newSigner(origin)
	f := start(t, Config{Logs: a.logs()})
	f.handOvers(200, a.handOver(b, honest(3)))
	for range 3 {
		thief := newSigner(origin)
		f.handOvers(409, a.handOver(thief, honest(3)))
		f.push(403, thief.request(0, honest(4)))
	}
	f.handOvers(409, a.handOver(b, honest(4)))
	if got := read[alarm](f, originAlarm); len(got.Handovers) != 2 || len(got.Files) != 1 {
		t.Errorf("the alarm is %+v", got)
	}
	f.handOvers(409, b.handOver(newSigner(origin), honest(2)))
	f.push(422, b.request(0, forked(3)))
	f.wantMetric(`alarms{log="example.com/log"} 3`)
	f.push(200, b.request(0, honest(3)))
}

func TestAKeyTakesOverOnce(t *testing.T) {
	t.Parallel()
	a, b, c := newSigner(origin), newSigner(origin), newSigner(origin)
	f := start(t, Config{Logs: Logs{VerifierKeys: []string{a.vkey(), b.vkey()}}})
	f.handOvers(200, a.handOver(c, honest(3)))
	f.handOvers(409, b.handOver(c, honest(3)))
	if got := read[alarm](f, originAlarm); got.Kind != kindHandover || len(got.Handovers) != 2 {
		t.Errorf("the alarm is %+v", got)
	}
}

func TestAnOldKeyThatIsAddedLateIsRetired(t *testing.T) {
	t.Parallel()
	a, b, c, d := newSigner(origin), newSigner(origin), newSigner(origin), newSigner(origin)
	ab, bc, cd := a.handOver(b, honest(3)), b.handOver(c, honest(5)), c.handOver(d, honest(7))
	f := start(t, Config{Logs: b.logs()})
	f.handOvers(200, ab, bc)
	f = f.restart(a.logs())
	f.handOvers(200, ab, bc, cd)
	f.push(403, a.request(0, honest(9)))
	f.push(200, d.request(0, honest(9)))
	f.wantNoAlarm()
}

func TestAFalseSignatureOfARetiredKeyDoesNotSpoilEvidence(t *testing.T) {
	t.Parallel()
	a, b := newSigner(origin), newSigner(origin)
	f := start(t, Config{Logs: a.logs()})
	f.handOvers(200, a.handOver(b, nil))
	f.push(200, request(0, nil, spoilt(b.and(a).sign(honest(3).Tree()).Checkpoint)))
	f.push(422, request(3, nil, spoilt(b.and(a).sign(forked(3).Tree()).Checkpoint)))
	f.wantProven(originAlarm, "the fork is confirmed")
}
