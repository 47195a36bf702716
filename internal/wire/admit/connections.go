package admit

import (
	"container/list"
	"net"
	"net/http"
	"sync"
)

// Connections returns an [http.Server.ConnState] that keeps at most limit connections.
// A new one displaces the one that has gone longest without starting or finishing a
// request, so clients that stall cannot lock the others out.
func Connections(limit int) func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	var stalestFirst list.List
	places := map[net.Conn]*list.Element{}
	return func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		switch place, known := places[conn]; {
		case state == http.StateNew:
			if len(places) == limit {
				stalest := stalestFirst.Remove(stalestFirst.Front()).(net.Conn)
				delete(places, stalest)
				go stalest.Close() // with TLS it waits for the client
			}
			places[conn] = stalestFirst.PushBack(conn)
		case !known:
		case state == http.StateClosed, state == http.StateHijacked:
			stalestFirst.Remove(place)
			delete(places, conn)
		default:
			stalestFirst.MoveToBack(place)
		}
	}
}
