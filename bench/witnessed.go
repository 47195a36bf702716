package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/receiptlog/receiptlog/bench/internal/load"
	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const witnessCount = 3

// witnessed sets a lone client's witnessed append beside an append to a log that has no witnesses.
func (h *harness) witnessed(ctx context.Context) error {
	plain, err := h.startLogd(ctx, h.newDir(), nil)
	if err != nil {
		return err
	}
	defer plain.discard()
	const logID = "bench.example/witnessed"
	key, keyFile, err := h.newKey()
	if err != nil {
		return err
	}
	flags := []string{"--key", keyFile, "--init", "--log-id", logID}
	var witnesses []checkpoint.PolicyWitness
	for range witnessCount {
		w, err := h.startWitness(ctx, "--log-vkey", key.VerifierKey(logID))
		if err != nil {
			return err
		}
		defer w.discard()
		witnessKey, err := fetchWitnessKey(ctx, w.url())
		if err != nil {
			return err
		}
		flags, witnesses = append(flags, "--witness", w.url()), append(witnesses, checkpoint.PolicyWitness{Name: w.Address, Key: witnessKey})
	}
	cosigned, err := h.startLogd(ctx, h.newDir(), nil, flags...)
	if err != nil {
		return err
	}
	defer cosigned.discard()
	policy := checkpoint.MajorityOf(witnesses...)
	outcomes, err := h.alternate(ctx,
		contender{"no witnesses", 1, onRunning(plain.appends)},
		contender{"2 of 3 witnesses", 1, onRunning(func() workload { return cosigned.witnessedAppends(newLeaves(), policy) })})
	if err != nil {
		return err
	}
	h.outcomeTable("Appends", outcomes)
	h.section.Note("Each witness is a `logd witness` process on the same disk. Their CPU is not in the table.")
	h.target(report.Target{
		Measure:  "A lone client's median witnessed append, over a plain one",
		Measured: outcomes[1].p50.Over(outcomes[0].p50), Unit: "×", Goal: 4, AtMost: true,
	})
	return nil
}

func (h *harness) newKey() (key checkpoint.PublicKey, file string, err error) {
	dir := h.newDir()
	private, err := disk.GenerateKey(dir, "log")
	if err != nil {
		return key, "", err
	}
	file, _ = disk.KeyPaths(dir, "log")
	return private.Public(), file, nil
}

func fetchWitnessKey(ctx context.Context, base string) (checkpoint.WitnessKey, error) {
	document, err := callJSON[wire.KeyDocument](ctx, http.MethodGet, base+wire.WitnessKeysPath, "", "")
	if err != nil || len(document.Keys) == 0 {
		return checkpoint.WitnessKey{}, errors.Join(errors.New("the witness publishes no key"), err)
	}
	return checkpoint.ParseWitnessKey(document.Keys[0].VerifierKey)
}

func (l *logd) witnessedAppends(list leaves, policy *checkpoint.Policy) workload {
	return workload{
		servers: []server{l.server}, request: list.appendRequests(`,"witnessed":true`),
		check: func(_ context.Context, answer load.Answer) error {
			proof, err := l.checkProof(answer.Body, list.at(answer.N))
			if err == nil && !policy.MetBy(proof.Checkpoint) {
				err = errors.New("its cosignatures are no quorum")
			}
			return err
		},
	}
}
