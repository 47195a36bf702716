// Package openapi holds the OpenAPI descriptions of a log and of a witness.
//
// They are written in YAML, whose anchors keep them short, and served as JSON.
// Their schemas allow further members, so that a generated client outlives an
// addition. Package openapitest allows none.
package openapi

import (
	_ "embed"
	"encoding/json"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Path is where a server has its description. Server URLs are relative to it.
const Path = "/openapi.json"

var (
	//go:embed shared.yaml
	shared string
	//go:embed log.yaml
	logPaths string
	//go:embed logcomponents.yaml
	logComponents string
	//go:embed witness.yaml
	witness string
)

// Log and Witness return a description as JSON.
var (
	Log     = sync.OnceValues(func() (json.RawMessage, error) { return toJSON(shared + logComponents + logPaths) })
	Witness = sync.OnceValues(func() (json.RawMessage, error) { return toJSON(shared + witness) })
)

func toJSON(source string) (json.RawMessage, error) {
	var document map[string]any
	if err := yaml.Unmarshal([]byte(source), &document); err != nil {
		return nil, err
	}
	delete(document, "x-anchors")
	return json.Marshal(document)
}
