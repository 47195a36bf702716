package openapitest

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"

	"github.com/gorilla/mux"
)

var variable = regexp.MustCompile(`\{\w+\}`)

// WantSameRoutes fails unless each operation reaches one of the router's routes on
// each of its servers, and each route is reached.
func (c *Checker) WantSameRoutes(router *mux.Router) {
	c.t.Helper()
	reached := map[string]bool{}
	for path, item := range c.document.Paths.Map() {
		servers := item.Servers
		if len(servers) == 0 {
			servers = c.document.Servers
		}
		for method := range item.Operations() {
			for _, server := range servers {
				template := strings.TrimPrefix(server.URL, base) + path
				var match mux.RouteMatch
				router.Match(httptest.NewRequest(method, variable.ReplaceAllString(template, "1"), nil), &match)
				if match.MatchErr != nil || len(methodsOf(match.Route)) == 0 {
					c.t.Errorf("%s %s is described, and not routed", method, template)
					continue
				}
				reached[c.name(method, match.Route)] = true
			}
		}
	}
	c.must(router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		for _, method := range methodsOf(route) {
			if name := c.name(method, route); !reached[name] {
				c.t.Errorf("%s is routed, and not described", name)
			}
		}
		return nil
	}))
}

// methodsOf returns none for a route that only words a 404.
func methodsOf(route *mux.Route) []string {
	methods, _ := route.GetMethods()
	return methods
}

// name takes HEAD for GET, and a path for the same with a slash at its end.
func (c *Checker) name(method string, route *mux.Route) string {
	template, err := route.GetPathTemplate()
	c.must(err)
	if method == http.MethodHead {
		method = http.MethodGet
	}
	return method + " " + strings.TrimSuffix(template, "/")
}
