package api

import (
	"crypto/sha256"
	"encoding/base64"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

const noLogStyle = `
:root { color-scheme: light dark; background: #f6f6f3; color: #1c232b; font: 1rem/1.5 system-ui, sans-serif }
@media (prefers-color-scheme: dark) { :root { background: #13171c; color: #e5e9ee } }
main { max-width: 32rem; margin: 18vh auto 0; padding: 0 1rem }
h1 { font-size: 1.5rem; line-height: 1.25 }
`

const noLogPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>No log at this address</title>
<style>` + noLogStyle + `</style>
<main>
<h1>There is no log at this address</h1>
<p>Check the address for a typing mistake, or ask whoever gave it to you. Capital letters matter in a log's name.</p>
</main>
</html>
`

// writeNoLog answers a browser that opens the page of an unknown tenant.
func writeNoLog(w http.ResponseWriter) {
	style := sha256.Sum256([]byte(noLogStyle))
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(style[:])+
		"'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	write(w, http.StatusNotFound, "text/html; charset=utf-8", []byte(noLogPage))
}

// acceptsHTML takes no wildcard for it, since programs send those.
func acceptsHTML(r *http.Request) bool {
	for offer := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		if kind, parameters, _ := mime.ParseMediaType(offer); kind == "text/html" {
			weight, err := strconv.ParseFloat(parameters["q"], 64)
			return err != nil || weight > 0
		}
	}
	return false
}
