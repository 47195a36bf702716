package witness

import (
	"net/http"

	"github.com/receiptlog/receiptlog/internal/wire/openapi"
)

func serveOpenAPI(out http.ResponseWriter, _ *http.Request) error {
	document, err := openapi.Witness()
	if err == nil {
		answer(out, http.StatusOK, jsonType, string(document))
	}
	return err
}
