package e2e

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func (p *process) sendRaw(request string) net.Conn {
	p.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
	check(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	check(p.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, request)
	check(p.t, err)
	return conn
}

func TestSlowAndOversizedHeadersAreCutOff(t *testing.T) {
	log := newWorkspace(t).serve("logd")
	slow := log.sendRaw("POST /append HTTP/1.1\r\nHost: localhost\r\n")
	answer, _ := io.ReadAll(log.sendRaw("GET /head HTTP/1.1\r\nHost: localhost\r\nPadding: " + strings.Repeat("a", 33_000) + "\r\n\r\n"))
	if !strings.HasPrefix(string(answer), "HTTP/1.1 431") {
		t.Errorf("large headers got %.100q", answer)
	}
	log.mustFetch("/append", `{"leaf":"a"}`)
	if _, err := io.ReadAll(slow); err != nil {
		t.Errorf("the server did not hang up: %v", err)
	}
}

func TestAStalledClientDoesNotHoldUpTheExit(t *testing.T) {
	log := newWorkspace(t).serve("logd")
	stalled := log.sendRaw("POST /append HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 12\r\n\r\n")
	_, err := stalled.Read(make([]byte, 1)) // the handler now waits for the body
	check(t, err)
	log.stop()
	log.await("dropping the clients")
}
