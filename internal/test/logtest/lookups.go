package logtest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"

	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// WithLookups serves the log, but has another handler answer its lookups.
func (l *Log) WithLookups(lookup http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/lookup" {
			lookup(w, r)
		} else {
			l.Handler.ServeHTTP(w, r)
		}
	}
}

// RefusingLookups serves the log as a stopped one does, which signs no lookup.
func (l *Log) RefusingLookups() http.HandlerFunc {
	return l.WithLookups(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
}

// Denying serves the log, but signs lookups that lack the leaves which it hides in a tree of that size.
func (l *Log) Denying(hides func(index, size uint64) bool) http.HandlerFunc {
	return l.WithLookups(func(w http.ResponseWriter, r *http.Request) {
		var answer wire.Lookup
		var statement wire.LookupStatement
		honest := httptest.NewRecorder()
		l.Handler.ServeHTTP(honest, r)
		errtest.Must(0, json.Unmarshal(honest.Body.Bytes(), &answer))
		errtest.Must(0, json.Unmarshal(errtest.Must(answer.Signature.UnverifiedPayload()), &statement))
		for i, index := range answer.Indexes {
			if index != nil && hides(*index, statement.TreeSize) {
				answer.Indexes[i], statement.Indexes[i] = nil, nil
			}
		}
		answer.Signature = errtest.Must(l.Key.SignEnvelope(wire.LookupType, errtest.Must(json.Marshal(statement))))
		_ = json.NewEncoder(w).Encode(answer) // the asker may have hung up
	})
}
