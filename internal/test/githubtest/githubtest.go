// Package githubtest stands in, on loopback, for the part of GitHub's REST API
// that lists, adds and edits the comments of one pull request. It follows
// GitHub's documentation, and has never been compared with the real service.
package githubtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

// The one pull request, the synthetic tokens, and the account that both belong to.
const (
	Repository    = "example/shop"
	Number        = 7
	Token         = "synthetic-write-token"
	ReadOnlyToken = "synthetic-read-token"
	Bot           = "github-actions[bot]"
)

// Comment is one comment on the pull request.
type Comment struct{ Author, Body string }

// Server is a running stand-in.
type Server struct {
	// URL has a path, as that of a GitHub Enterprise Server does.
	URL string

	mu       sync.Mutex
	comments []Comment
	requests int
}

// Start returns a server that has these comments, and runs until the test ends.
func Start(t testing.TB, comments ...Comment) *Server {
	s := &Server{comments: slices.Clone(comments)}
	issues := "/api/v3/repos/" + Repository + "/issues"
	routes := http.NewServeMux()
	routes.HandleFunc(fmt.Sprintf("GET %s/%d/comments", issues, Number), s.list)
	routes.HandleFunc(fmt.Sprintf("GET /api/v3/repositories/1/issues/%d/comments", Number), s.list)
	routes.HandleFunc(fmt.Sprintf("POST %s/%d/comments", issues, Number), s.write)
	routes.HandleFunc("PATCH "+issues+"/comments/{id}", s.write)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests++
		switch token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); {
		case token != Token && token != ReadOnlyToken:
			refuse(w, http.StatusUnauthorized, "Bad credentials")
		case token == ReadOnlyToken && r.Method != http.MethodGet:
			refuse(w, http.StatusForbidden, "Resource not accessible by integration")
		default:
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/api/v3"
	return s
}

// Comments returns the comments, oldest first.
func (s *Server) Comments() []Comment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.comments)
}

// Requests counts all that have arrived.
func (s *Server) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// Real ids no longer fit in 32 bits.
const firstID = 1 << 33

type wireComment struct {
	ID   int64             `json:"id"`
	Body string            `json:"body"`
	User map[string]string `json:"user"`
}

func (s *Server) wire(i int) wireComment {
	return wireComment{firstID + int64(i), s.comments[i].Body, map[string]string{"login": s.comments[i].Author}}
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) {
	size, _ := strconv.Atoi(r.FormValue("per_page"))
	page, _ := strconv.Atoi(r.FormValue("page"))
	size, page = min(cmp.Or(size, 30), 100), cmp.Or(page, 1)
	last := (len(s.comments) + size - 1) / size
	var links []string
	link := func(page int, relation string) {
		links = append(links, fmt.Sprintf(`<%s/repositories/1/issues/%d/comments?per_page=%d&page=%d>; rel="%s"`, s.URL, Number, size, page, relation))
	}
	if page > 1 {
		link(page-1, "prev")
	}
	if page < last {
		link(page+1, "next")
		link(last, "last")
	}
	if links != nil {
		w.Header().Set("Link", strings.Join(links, ", "))
	}
	listed := []wireComment{}
	for i := (page - 1) * size; i < min(page*size, len(s.comments)); i++ {
		listed = append(listed, s.wire(i))
	}
	_ = json.NewEncoder(w).Encode(listed)
}

// write lets the token edit anyone's comment, as write access does.
func (s *Server) write(w http.ResponseWriter, r *http.Request) {
	var sent wireComment
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	at := int(id - firstID)
	switch err := json.NewDecoder(r.Body).Decode(&sent); {
	case err != nil || sent.Body == "" || utf8.RuneCountInString(sent.Body) > 65536:
		refuse(w, http.StatusUnprocessableEntity, "Validation Failed")
		return
	case r.Method == http.MethodPost:
		at, s.comments = len(s.comments), append(s.comments, Comment{Author: Bot})
		w.WriteHeader(http.StatusCreated)
	case at < 0 || at >= len(s.comments):
		refuse(w, http.StatusNotFound, "Not Found")
		return
	}
	s.comments[at].Body = sent.Body
	_ = json.NewEncoder(w).Encode(s.wire(at))
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": message})
}
