package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestFlagsComeFromTheEnvironment(t *testing.T) {
	w := newWorkspace(t)
	plain := w.env
	w.env = append(w.env, "LOGD_DATA=d", "LOGD_LOG_ID=example.com/env", "LOGD_TOKEN_ENV=TOKEN", "TOKEN=t", "LOGD_OPEN=false", "LOGD_HASH_ONLY=TRUE",
		"LOGD_LOG_FORMAT=JSON", "LOGD_LISTEN=nowhere", "LOGD_WITNESS_DATA=w", "LOGD_WITNESS_NAME=w1", "LOGD_VERSION=1.2")
	log := w.serve("logd")
	log.await("example.com/env")
	log.wantRefusal("/append", `{"leaf":"a"}`, 401, "")
	w.run("logd rotate", 0)
	w.run("logd --listen 127.0.0.1:0", 1, `"level":"ERROR"`, "in use by another process")
	log.stop()
	var line struct{ Level, Msg string }
	if check(t, json.Unmarshal([]byte(log.await(`(?m)^.*shutting down.*$`)), &line)); line.Level != "INFO" || !w.has("d/rotation.json") {
		t.Errorf("logged %+v", line)
	}
	w.serve("logd --open").wantRefusal("/append", `{"leaf":"a"}`, 400, "hashes only")
	w.serve("logd witness").await("witness w1 ")

	for variable, words := range map[string]string{
		"LOGD_TOKEN_ENV=": "LOGD_TOKEN_ENV is empty", "LOGD_OPEN=maybe": "LOGD_OPEN", "LOGD_RATE_LIMIT=NaN": "--rate-limit", "LOGD_LOG_FORMAT=xml": "text or json",
		"LOGD_WITNESS=http://127.0.0.1:1,": "empty entry", "LOGD_TLS_KEY=k": "together", "LOGD_DB_ENV=postgres://secret": "not the URL",
	} {
		w.env = slices.Concat(plain, []string{variable})
		if printed := w.run("logd --data unused", 2, words); strings.Contains(printed, "secret") || w.has("unused") {
			t.Errorf("%s printed %s", variable, printed)
		}
	}
}

func TestTheLogServesTLS(t *testing.T) {
	w := newWorkspace(t)
	lender := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	check(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})
	w.write("roots.pem", certificate)
	w.write("cert.pem", []byte("\ufeff"+strings.ReplaceAll(string(certificate), "\n", "\r\n")))
	w.write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	w.write("file", []byte("over TLS"))

	w.run("logd --data d --tls-cert key.pem --tls-key cert.pem --listen 127.0.0.1:0", 1, "switched")
	log := w.serve("logd --data d --tls-cert cert.pem --tls-key key.pem")
	w.run("logctl submit file --log-url "+log.url, 2, "certificate")
	w.env = append(w.env, "SSL_CERT_FILE=roots.pem")
	w.run("logctl submit file --log-url "+log.url, 0)
	w.run("logctl verify file --log-url "+log.url, 0, "LOGGED")

	// A renewal is taken up, and one that is half written is not.
	served := func() int {
		trusted := x509.NewCertPool()
		trusted.AddCert(lender.Certificate())
		conn, err := (&tls.Dialer{Config: &tls.Config{RootCAs: trusted}}).DialContext(t.Context(), "tcp", strings.TrimPrefix(log.url, "https://"))
		check(t, err)
		defer conn.Close()
		return len(conn.(*tls.Conn).ConnectionState().PeerCertificates)
	}
	w.write("cert.pem", nil)
	slowly(t, "the bad renewal is seen", func() bool {
		return served() == 1 && strings.Contains(log.output.String(), "keeping the old certificate")
	})
	w.write("cert.pem", append(certificate, certificate...))
	slowly(t, "the renewal is served", func() bool { return served() == 2 })
}

// slowly is eventually for a question that is costly to ask.
func slowly(t *testing.T, what string, done func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		time.Sleep(250 * time.Millisecond)
		return done()
	})
}
