package e2e

import (
	"net"
	"testing"
)

// reservedAddress refuses connections until a server listens on it. One connection stays
// open to the end of the test, so that the kernel gives the port to nobody who asks for any.
func reservedAddress(t *testing.T) string {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer socket.Close()
	near, err := net.Dial("tcp", socket.Addr().String())
	check(t, err)
	t.Cleanup(func() { near.Close() })
	far, err := socket.Accept()
	check(t, err)
	t.Cleanup(func() { far.Close() })
	return socket.Addr().String()
}
