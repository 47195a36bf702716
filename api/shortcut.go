package api

import (
	"net/http"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
)

// shortcut answers appends and proofs ahead of the router, which would match a
// pattern and copy the request twice for each.
func (s *server) shortcut(router http.Handler) http.Handler {
	const proofPathBytes = len("/proof/") + 2*len(checkpoint.Hash{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, path := tenant.Default, r.URL.Path
		if rest, ok := strings.CutPrefix(path, "/t/"); ok {
			if slash := strings.IndexByte(rest, '/'); slash > 0 {
				name, path = rest[:slash], rest[slash:]
			}
		}
		switch {
		case r.Method == post && path == appendRoute.path:
			s.serve(w, r, appendRoute, name)
		case r.Method == get && len(path) == proofPathBytes && path[:strings.LastIndexByte(path, '/')+1] == "/proof/":
			s.serve(w, r, proofRoute, name)
		default:
			router.ServeHTTP(w, r)
		}
	})
}
