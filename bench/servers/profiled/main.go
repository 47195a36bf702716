// Command profiled is logd with a profiler on a loopback port of its own.
// POST /start begins a CPU profile, POST /stop returns it, and /debug/pprof/ has the other kinds.
package main

import (
	"bytes"
	"fmt"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"runtime/pprof"

	"github.com/receiptlog/receiptlog/internal/cli/logd"
)

func main() {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	var profile bytes.Buffer
	http.HandleFunc("POST /start", func(w http.ResponseWriter, _ *http.Request) {
		if err := pprof.StartCPUProfile(&profile); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
	http.HandleFunc("POST /stop", func(w http.ResponseWriter, _ *http.Request) {
		pprof.StopCPUProfile()
		_, _ = profile.WriteTo(w)
	})
	go func() { log.Fatal(http.Serve(socket, nil)) }()
	fmt.Printf("http://%s\n", socket.Addr())
	logd.Main()
}
