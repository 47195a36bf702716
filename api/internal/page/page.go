// Package page is the web page that checks receipts. docs/page.md describes it.
//
// Its files, and those of the JavaScript library that it imports, are joined into one
// document, so that a reader can save it whole.
package page

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/receiptlog/receiptlog/js"
)

// Document is the page as it is served.
type Document struct {
	HTML []byte
	// Policy is for the Content-Security-Policy header. It adds to the policy in HTML what only a header can say.
	Policy string
}

// Build joins the page's files.
func Build() Document {
	var script bundle
	script.add("page/start.js")
	style := read("page/style.css")
	// The page asks the witnesses that its reader names, and a saved copy any log.
	policy := "default-src 'none'; script-src " + hashSource(script.String()) + "; style-src " + hashSource(style) +
		"; img-src data:; connect-src http: https:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	filled := strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script.String()).Replace(read("page/index.html"))
	return Document{HTML: []byte(filled), Policy: policy + "; frame-ancestors 'none'"}
}

// The modules keep to these two forms, and import in no cycle. Any other is a syntax error in the page's tests.
var (
	importLine = regexp.MustCompile(`(?m)^import (\{[\w, ]+\}) from "(\.[\w./]+)";$`)
	exportLine = regexp.MustCompile(`(?m)^export ((?:async )?(?:function\*?|class|const) (\w+))`)
)

// bundle is modules in one script. Each keeps a scope of its own, and comes after those that it imports.
type bundle struct {
	strings.Builder
	names map[string]string
}

// add returns the name of the object that has a module's exports.
func (b *bundle) add(file string) string {
	if b.names[file] != "" {
		return b.names[file]
	}
	text := importLine.ReplaceAllStringFunc(read(file), func(line string) string {
		parts := importLine.FindStringSubmatch(line)
		return fmt.Sprintf("const %s = %s;", parts[1], b.add(path.Join(path.Dir(file), parts[2])))
	})
	var exports []string
	for _, parts := range exportLine.FindAllStringSubmatch(text, -1) {
		exports = append(exports, parts[2])
	}
	if b.names == nil {
		b.names = map[string]string{}
	}
	b.names[file] = strings.NewReplacer("/", "_", ".", "_").Replace(file)
	fmt.Fprintf(b, "const %s = (() => {\n%sreturn { %s };\n})();\n", b.names[file], exportLine.ReplaceAllString(text, "$1"), strings.Join(exports, ", "))
	return b.names[file]
}

func read(file string) string {
	text, err := js.Files.ReadFile(file)
	if err != nil {
		panic(err) // it is embedded
	}
	return string(text)
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
