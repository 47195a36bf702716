package page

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

// NoLog is what a browser gets in place of the page of an unknown tenant.
func NoLog() Document {
	return Document{
		HTML:   []byte(noLogPage),
		Policy: "default-src 'none'; style-src " + hashSource(noLogStyle) + "; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
	}
}
