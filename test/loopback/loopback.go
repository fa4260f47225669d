// Package loopback gives tests ports of 127.0.0.1 for the servers that they start.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// These ports lie below the range from which Linux picks a port for a client, or for a listener
// on port 0. So no such socket can take a port between the call of Port and the server's start.
const (
	firstPort = 20000
	portCount = 10000
)

// Port returns a port that is free for both TCP and UDP. Until the test ends, no other call returns
// it, even in another process. CoreDNS would not report such a clash, since it sets SO_REUSEPORT.
func Port(t testing.TB) string {
	t.Helper()
	const attempts = 100
	var err error
	for range attempts {
		port := strconv.Itoa(firstPort + rand.N(portCount))
		err = reserve(t, port)
		if err == nil {
			return port
		}
	}
	t.Fatalf("found no free port on 127.0.0.1: %v", err)
	return ""
}

func reserve(t testing.TB, port string) error {
	// An abstract unix socket is the lock, because it needs no file and ends with its process.
	lock, err := net.ListenPacket("unixgram", fmt.Sprint("@ibarp-test-port-", port))
	if err != nil {
		return err
	}
	t.Cleanup(func() { lock.Close() })

	address := net.JoinHostPort("127.0.0.1", port)
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	return udp.Close()
}
