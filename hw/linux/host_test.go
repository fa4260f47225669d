package linux

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ibarp/coredns-ibarp/hw"
)

// What needs InfiniBand is tested in test/fabric/host.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type interfaceReports chan []hw.Interface

func (r interfaceReports) InterfacesChanged(interfaces []hw.Interface) { r <- interfaces }
func (interfaceReports) Received(hw.Packet)                            {}
func (interfaceReports) NeighbourAnswered(hw.Neighbour)                {}

func TestHostWithNoInterfaceWaits(t *testing.T) {
	h, err := Open(Config{Patterns: []string{"no such interface"}})
	if err != nil {
		t.Fatal(err)
	}
	reports := make(interfaceReports)
	ended := make(chan error)
	go func() { ended <- h.Watch(t.Context(), reports) }()
	same(t, "interfaces", len(<-reports), 0)

	if err := h.Watch(t.Context(), reports); err == nil {
		t.Error("a second watch was accepted")
	}
	if err := h.Send(1, hw.Addr{}, nil); err == nil {
		t.Error("Send accepted an unknown interface")
	}
	if err := h.Solicit(1, netip.IPv6Loopback()); err == nil {
		t.Error("Solicit accepted an unknown interface")
	}
	same(t, "failed sends", h.Stats().Drops["send_failed"], 2)
	if _, err := h.QueryPath(t.Context(), hw.PathQuery{Port: hw.PortID{Device: "absent"}}); !errors.Is(err, hw.ErrNoSAAccess) {
		t.Errorf("QueryPath: %v", err)
	}

	same(t, "Close", h.Close(), nil)
	same(t, "Watch", <-ended, nil)
	same(t, "Watch after Close", h.Watch(t.Context(), reports), os.ErrClosed)
	same(t, "a second Close", h.Close(), nil)
}

func TestBadPatternIsNamed(t *testing.T) {
	if _, err := Open(Config{Patterns: []string{"ib0", "ib[0"}}); err == nil || !strings.Contains(err.Error(), `"ib[0"`) {
		t.Errorf("got %v", err)
	}
}

func TestMissingUMADDriverIsNamed(t *testing.T) {
	m := machine{}
	m.port("mlx5_0", 1)
	m.set(umadsDir+"/issm0/ibdev", "mlx5_0")
	m.set(umadsDir+"/issm0/port", "1")
	_, err := openUMAD(m.tree(), hw.PortID{Device: "mlx5_0", Number: 1}, queryAgent)
	if !errors.Is(err, hw.ErrNoSAAccess) || !strings.Contains(err.Error(), "modprobe ib_umad") {
		t.Errorf("got %v", err)
	}
}
