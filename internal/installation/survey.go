package installation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
)

const (
	surveyName    = "rotation-witnesses.json"
	surveyVersion = 1
	// A survey is repeated after surveyPause or, if it must open many tenants or trouble others' witnesses for them, after tenantSurveyPause.
	surveyPause       = 2 * time.Second
	tenantSurveyPause = 2 * time.Minute
	namedLogs         = 5
	unasked           = "those that could not be asked"
)

// Survey is how a host tells `logd rotate` which witnesses have not accepted the next key.
// That command removes it to have them asked again.
type Survey struct {
	Version int `json:"version"`
	// Lacking has, by witness, the logs for which it has not.
	Lacking map[string][]string `json:"lacking,omitempty"`
	// Keys has the new verifier key of each of those logs.
	Keys map[string]string `json:"vkeys,omitempty"`
	// Costly says that a log would lose its quorum by the handover.
	Costly bool `json:"costly,omitempty"`
}

func (s *Survey) String() string {
	var parts []string
	for _, witness := range slices.Sorted(maps.Keys(s.Lacking)) {
		logs := s.Lacking[witness]
		part := fmt.Sprintf("%s (for %s", witness, strings.Join(logs[:min(len(logs), namedLogs)], ", "))
		if len(logs) > namedLogs {
			part += fmt.Sprintf(" and %d more", len(logs)-namedLogs)
		}
		parts = append(parts, part+")")
	}
	return strings.Join(parts, ", ")
}

// KeyLines lists the verifier keys to send. dir is the data directory.
func (s *Survey) KeyLines(dir string) (text string) {
	for i, name := range slices.Sorted(maps.Keys(s.Keys)) {
		if i == namedLogs {
			return text + fmt.Sprintf("  and the rest of \"vkeys\" in %s\n", filepath.Join(dir, surveyName))
		}
		text += "  " + s.Keys[name] + "\n"
	}
	return text
}

// AwaitSurvey returns what a running host finds out about a new plan. It returns nil if there is none, or ctx ends first.
func AwaitSurvey(ctx context.Context, dir string) *Survey {
	for running := InUse(dir); running && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		finished := !disk.Exists(filepath.Join(dir, planName))
		var survey Survey
		if text, err := os.ReadFile(filepath.Join(dir, surveyName)); err == nil && json.Unmarshal(text, &survey) == nil || finished {
			return &survey
		}
	}
	return nil
}

func removeSurvey(dir string) error {
	if err := os.Remove(filepath.Join(dir, surveyName)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// surveyor asks the witnesses of each log about one next key.
type surveyor struct {
	keyID string
	last  *Survey
	dueAt time.Time
	// accepted are the tenants whose witnesses all have.
	accepted map[string]bool
}

// survey returns what the witnesses say of the planned key. Before a handover, no earlier result will do: tenants may be new.
func (r *rotator) survey(ctx context.Context, plan *Plan, handingOver bool) (*Survey, error) {
	s, path := &r.surveyor, filepath.Join(r.config.Dir, surveyName)
	if s.keyID != plan.KeyID {
		*s = surveyor{keyID: plan.KeyID, accepted: map[string]bool{}}
	}
	asked := s.last == nil || !disk.Exists(path)
	if !asked && (len(s.last.Lacking) == 0 || time.Now().Before(s.dueAt)) && (s.last.Costly || !handingOver) {
		return s.last, nil
	}
	var mu sync.Mutex
	found, surveyed := &Survey{Version: surveyVersion, Lacking: map[string][]string{}, Keys: map[string]string{}}, map[string]bool{}
	ask := func(ctx context.Context, l *tenant.Log) {
		next := l.Keys().Next
		if l.Witnesses == nil || next == nil {
			return
		}
		if asked {
			l.Witnesses.AskAboutNextKey()
		}
		lacking, costly := l.Witnesses.NextKey(ctx)
		mu.Lock()
		defer mu.Unlock()
		for _, witness := range lacking {
			found.Lacking[witness], found.Keys[l.Name] = append(found.Lacking[witness], l.Name), next.VerifierKey(l.ID())
		}
		found.Costly, s.accepted[l.Name], surveyed[l.Name] = found.Costly || costly, len(lacking) == 0, true
	}
	bounded, cancel := context.WithTimeout(ctx, settleWait)
	defer cancel()
	ask(bounded, r.main)
	var tenants []string
	if !plan.Force || !handingOver { // a stolen key is retired without delay
		tenants = r.tenantsToSurvey()
	}
	r.visit(ctx, tenants, ask)
	// Such a tenant did not open, or signs nothing yet. Its witnesses may well lack the key.
	for _, name := range slices.DeleteFunc(slices.Clone(tenants), func(name string) bool { return surveyed[name] }) {
		found.Lacking[unasked], found.Costly = append(found.Lacking[unasked], name), true
	}
	for _, logs := range found.Lacking {
		slices.Sort(logs)
	}
	if s.dueAt = time.Now().Add(surveyPause); len(tenants) > closingAtOnce || len(tenants) > 0 && !r.main.Witnesses.AllOnLoopback() {
		s.dueAt = time.Now().Add(tenantSurveyPause)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	changed := s.last == nil || s.last.String() != found.String() || s.last.Costly != found.Costly
	if s.last = found; changed && len(found.Lacking) > 0 {
		r.config.Logger.Warn("witnesses have not accepted the new key: send their operators its verifier key", "witnesses", found.String())
	}
	text, err := json.Marshal(found)
	if err == nil && (asked || changed) {
		err = disk.WriteFile(path, append(text, '\n'), 0o644)
	}
	return found, err
}

// tenantsToSurvey returns none where a quorum follows every log by itself.
func (r *rotator) tenantsToSurvey() (names []string) {
	if witnesses := r.main.Witnesses; witnesses == nil || witnesses.FollowsHandovers() {
		return nil
	}
	for _, t := range r.Register().All() {
		if t.HasTree && t.Name != tenant.Default && t.DisabledAt == nil && !r.surveyor.accepted[t.Name] {
			names = append(names, t.Name)
		}
	}
	return names
}
