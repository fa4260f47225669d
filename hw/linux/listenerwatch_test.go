package linux

import (
	"net"
	"net/netip"
	"slices"
	"testing"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func listenTCP(t *testing.T) (net.Listener, netip.AddrPort) {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

func TestSocketListenersAreThoseThatWaitOnThePorts(t *testing.T) {
	_, tcpAddr := listenTCP(t)
	listenTCP(t) // Its port is not asked for.
	udp, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	udpAddr := netip.MustParseAddrPort(udp.LocalAddr().String())
	client, err := net.Dial("tcp4", tcpAddr.String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	clientAddr := netip.MustParseAddrPort(client.LocalAddr().String())

	got, err := machineTree().socketListeners([]uint16{tcpAddr.Port(), udpAddr.Port(), clientAddr.Port()})
	if want := []netip.AddrPort{tcpAddr, udpAddr}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and error %v, want %v", got, err, want)
	}
}

func TestOnlyAPortWithNoKnownListenerIsTriedByTCP(t *testing.T) {
	_, known := listenTCP(t)
	_, hidden := listenTCP(t)
	listener, closed := listenTCP(t)
	listener.Close()

	ports := []uint16{known.Port(), hidden.Port(), closed.Port()}
	got := accepting(unexplained(ports, []netip.Addr{loopback}, []netip.AddrPort{known}))
	if want := []netip.AddrPort{hidden}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
