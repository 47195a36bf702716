package logd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	planInterval      = 500 * time.Millisecond
	firstStepPatience = 5 * time.Second
)

// rotator carries out a [rotationPlan]. Each step follows from the plan and the
// log's keys alone, so a crash anywhere is made good by the next.
type rotator struct {
	log     *tlog.Log
	tenants *tenant.Host
	// swept are the tenants that have handed over to sweptTo.
	swept   map[string]bool
	sweptTo checkpoint.PublicKey
	options logOptions
	logger  *slog.Logger
	// reported is the last trouble that was logged.
	reported string
}

func (r *rotator) run(ctx context.Context) {
	ticker := time.NewTicker(planInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.step(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (r *rotator) step(ctx context.Context) {
	var trouble string
	if err := r.follow(ctx); err != nil && ctx.Err() == nil {
		trouble = err.Error()
	}
	if trouble != "" && trouble != r.reported {
		r.logger.Warn("the key rotation is not finished", "cause", trouble)
	}
	r.reported = trouble
}

func (r *rotator) follow(ctx context.Context) error {
	plan, err := readPlan(r.options.dataDir)
	switch keys := r.log.Keys(); {
	case err != nil:
		return err
	case plan == nil && keys.Next == nil:
		return nil
	case plan == nil:
		if err = r.log.Overlap(ctx, nil); err == nil {
			r.logger.Info("the key rotation is cancelled")
		}
		return err
	case plan.KeyID == keys.Current.ID():
		return r.finish(ctx, plan, keys.Current)
	case keys.Next == nil || keys.Next.ID() != plan.KeyID:
		return r.beginOverlap(ctx, plan)
	case time.Now().Before(plan.HandoverAt):
		return nil
	}
	// A handover to a key whose file has gone would end the log at its next start.
	next, err := plan.key(r.options.dataDir)
	if err == nil {
		err = r.log.HandOver(ctx)
	}
	if err != nil {
		return err
	}
	err = r.finish(ctx, plan, next.Public())
	r.logger.Info("the log has handed over to its new key", "keyid", plan.KeyID)
	return err
}

func (r *rotator) beginOverlap(ctx context.Context, plan *rotationPlan) error {
	next, err := plan.key(r.options.dataDir)
	if err == nil {
		r.tenants.AddKey(next)
		err = r.log.Overlap(ctx, next)
	}
	// Another node may have handed over already.
	if err == nil && r.log.Keys().Next != nil {
		r.logger.Info("both keys sign until the handover", "vkey", next.Public().VerifierKey(r.log.ID()), "handover", plan.HandoverAt)
	}
	return err
}

// finish has the tenants hand over, puts the new key where the next start looks
// for it, and drops the plan.
func (r *rotator) finish(ctx context.Context, plan *rotationPlan, current checkpoint.PublicKey) error {
	dir := r.options.dataDir
	if err := writePublicKey(dir, current); err != nil {
		return err
	}
	if r.sweptTo != current {
		r.swept, r.sweptTo = map[string]bool{}, current
	}
	if err := r.tenants.Sweep(ctx, r.swept); err != nil {
		return fmt.Errorf("keep the retired key for now: %w", err)
	}
	inUse, _ := disk.KeyPaths(dir, keyName)
	if r.options.keyFile != "" {
		inUse = r.options.keyFile
	} else if plan.KeyFile == "" && exists(plan.keyPath(dir)) {
		if err := errors.Join(os.Rename(plan.keyPath(dir), inUse), disk.SyncDir(dir)); err != nil {
			return err
		}
	}
	if key, err := disk.ReadPrivateKey(inUse); err != nil || key.Public() != current {
		return errors.New("from now on start logd with --key " + plan.keyPath(dir) + ", and destroy the retired key, " + inUse)
	}
	return os.Remove(filepath.Join(dir, planName))
}
