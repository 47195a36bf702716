package api

import (
	"net/http"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// These routes are what agent-custody's log-export reads.

const (
	defaultAuditEntries = 200
	maxAuditEntries     = 1000
)

type leavesPage struct {
	Since  uint64            `json:"since"`
	Size   uint64            `json:"size"`
	Leaves []checkpoint.Hash `json:"leaves"`
}

func (s *logServer) leaves(w http.ResponseWriter, r *http.Request) error {
	view := s.log.View()
	since, err := queryNumber(r, "since", 0, 0, view.Tree.Size)
	if err != nil {
		return err
	}
	limit, err := queryNumber(r, "limit", wire.MaxBatch, 1, wire.MaxBatch)
	if err != nil {
		return err
	}
	leaves, err := view.Hashes(r.Context(), 0, since, min(limit, view.Tree.Size-since))
	if err != nil {
		return err
	}
	return writeJSON(w, leavesPage{Since: since, Size: view.Tree.Size, Leaves: leaves})
}

func (s *logServer) audit(w http.ResponseWriter, r *http.Request) error {
	return s.writeAudit(w, r, s.name)
}

func (s *server) writeAudit(w http.ResponseWriter, r *http.Request, name string) error {
	limit, err := queryNumber(r, "limit", defaultAuditEntries, 1, maxAuditEntries)
	if err != nil {
		return err
	}
	answer := wire.Audit{Entries: []wire.AuditEntry{}}
	if s.tenants != nil {
		answer.Entries = s.register.Audit(name, int(limit))
	}
	return writeJSON(w, answer)
}

// policies lists the issuer's policy texts. This log stores hashes only, so it has none.
func policies(_ *logServer, w http.ResponseWriter, _ *http.Request) error {
	write(w, http.StatusOK, jsonType, []byte(`{"policies":[]}`+"\n"))
	return nil
}
