package api

import (
	"net/http"

	"github.com/receiptlog/receiptlog/internal/wire/openapi"
)

// openAPIRoute exists at the root only: one description covers every log.
var openAPIRoute = route{method: get, path: openapi.Path, who: anyone, serve: serveOpenAPI, refreshesItself: true}

func serveOpenAPI(_ *logServer, w http.ResponseWriter, _ *http.Request) error {
	document, err := openapi.Log()
	if err == nil {
		write(w, http.StatusOK, jsonType, document)
	}
	return err
}
