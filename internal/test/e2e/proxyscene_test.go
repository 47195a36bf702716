package e2e

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	proxyLogToken   = "the-token-of-the-default-log"
	proxyAdminToken = "the-token-of-the-administrator"
	proxyTokenFlags = "--token-env LOG_TOKEN --admin-token-env ADMIN_TOKEN"
)

// nginxMain stands in for a system's nginx.conf. One process means that a kill leaves no worker behind.
const nginxMain = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include site.conf;
}
`

// proxyScene is logd behind nginx, which runs deploy/nginx.conf with only its addresses and paths changed.
type proxyScene struct {
	*workspace
	log    *process
	url    string // with the prefix
	client *http.Client
}

func newProxyScene(t *testing.T, logFlags string) *proxyScene {
	nginx := programOrSkip(t, "nginx")
	s := &proxyScene{workspace: newWorkspace(t)}
	s.writeCertificate()
	s.env = append(s.env, "LOG_TOKEN="+proxyLogToken, "ADMIN_TOKEN="+proxyAdminToken, "SSL_CERT_FILE="+s.path("fullchain.pem"))
	s.log = s.serve("logd %s", logFlags)
	address := reservedAddress(t)
	s.url = "https://" + address + "/receipts"
	s.write("nginx.conf", []byte(nginxMain))
	s.write("site.conf", []byte(shippedFile(t, "deploy/nginx.conf",
		"127.0.0.1:8787", s.log.address(), "listen 443", "listen "+address, "/var/cache", s.dir, "/etc/receiptlog/tls", s.dir)))
	proxy := s.spawn("%s -e stderr -p %s -c nginx.conf", nginx, s.dir)
	eventually(t, "nginx answers", func() bool {
		if proxy.hasExited() {
			t.Fatalf("nginx exited:\n%s", &proxy.output)
		}
		_, err := s.send("/ready", "", "")
		return err == nil
	})
	return s
}

// writeCertificate borrows httptest's certificate for 127.0.0.1, and its client that trusts it.
func (s *proxyScene) writeCertificate() {
	lender := httptest.NewTLSServer(nil)
	s.t.Cleanup(lender.Close)
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	check(s.t, err)
	s.write("privkey.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	s.write("fullchain.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	s.client = lender.Client()
	s.client.Timeout = patience
}

type proxyAnswer struct {
	status int
	cache  string // HIT or MISS, or empty if the cache was not asked
	body   string
}

// send gets a route, or posts body to it if there is one.
func (s *proxyScene) send(route, token, body string) (proxyAnswer, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+route, strings.NewReader(body))
	check(s.t, err)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return proxyAnswer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return proxyAnswer{status: response.StatusCode, cache: response.Header.Get("X-Cache"), body: string(text)}, err
}

func (s *proxyScene) want(status int, route, token, body string) proxyAnswer {
	s.t.Helper()
	answer, err := s.send(route, token, body)
	if check(s.t, err); answer.status != status {
		s.t.Fatalf("%s: got %d %q, want %d", route, answer.status, answer.body, status)
	}
	return answer
}

// proxiedLog is one of the scene's logs.
type proxiedLog struct {
	*proxyScene
	base   string
	token  string
	offset int // makes its leaves differ from the other log's
	leaves naivetree.Leaves
}

// logs returns the default log and a new tenant. The tenant's name tempts a loose pattern for tiles.
func (s *proxyScene) logs() []*proxiedLog {
	s.want(http.StatusOK, "/admin/tenants", proxyAdminToken, `{"id":"tile"}`)
	var minted wire.MintedToken
	check(s.t, json.Unmarshal([]byte(s.want(http.StatusOK, "/admin/tenants/tile/tokens", proxyAdminToken, `{"label":"test"}`).body), &minted))
	return []*proxiedLog{{proxyScene: s, token: proxyLogToken}, {proxyScene: s, base: "/t/tile", token: minted.Token, offset: 1 << 20}}
}

func (l *proxiedLog) growTo(size int) {
	l.t.Helper()
	added := naivetree.Range(l.offset+len(l.leaves), l.offset+size)
	var entries []string
	for _, leaf := range added {
		entries = append(entries, fmt.Sprintf(`{"leafHash":"%x"}`, leaf[:]))
	}
	l.want(http.StatusOK, l.base+"/append-batch", l.token, `{"leaves":[`+strings.Join(entries, ",")+`]}`)
	l.leaves = append(l.leaves, added...)
}
