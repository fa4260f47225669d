package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// scanRest is the pause after a scan of rdma_cm's IDs, for each ID that it read. Every connection has
	// an ID, and the kernel takes quadratic time to list them. So a very busy server is scanned less often.
	scanRest = 100 * time.Microsecond
	// connectTimeout is long for a connection within one machine.
	connectTimeout = 500 * time.Millisecond
	// firstPIDNamespace is how /proc names the PID namespace that the machine boots with.
	firstPIDNamespace = "pid:[4026531836]"
)

var _ hw.Listeners = (*ListenerWatch)(nil)

// A ListenerWatch finds the programs and kernel modules that listen on some ports, by rdma_cm, TCP or UDP.
// It needs no privileges. The kernel lists rdma_cm's listeners of all network namespaces together, and they all count.
type ListenerWatch struct {
	tree tree
	// ports has the ports that were last asked for.
	ports []uint16
	// ids has the rdma_cm listeners on those ports. Each is checked by its number, which costs
	// the same however many connections there are.
	ids      []cmID
	nextScan time.Time
	// sockets has the TCP and UDP listeners that were last found.
	sockets []netip.AddrPort
}

// NewListenerWatch returns a ListenerWatch for this network namespace.
func NewListenerWatch() *ListenerWatch { return &ListenerWatch{tree: machineTree()} }

// Listening implements hw.Listeners.
func (w *ListenerWatch) Listening(ports []uint16, ips []netip.Addr) ([]netip.AddrPort, error) {
	if !slices.Equal(ports, w.ports) {
		w.ports = slices.Clone(ports)
		w.nextScan = time.Time{}
	}
	if err := w.updateIDs(); err != nil {
		return nil, err
	}
	found := w.idAddrs()
	if w.coversEveryIP(found) {
		return found, nil
	}
	if err := w.updateSockets(); err != nil {
		return nil, err
	}
	found = append(found, w.sockets...)
	return append(found, accepting(unexplained(ports, ips, found))...), nil
}

func (w *ListenerWatch) idAddrs() []netip.AddrPort {
	var addrs []netip.AddrPort
	for _, id := range w.ids {
		addr := id.Addr
		if addr.Addr().IsLoopback() {
			// rdma_cm treats a listener at a loopback IP as one at every IP.
			addr = netip.AddrPortFrom(netip.IPv6Unspecified(), addr.Port())
		}
		addrs = append(addrs, addr)
	}
	return addrs
}

// coversEveryIP reports whether each port has a listener at the unspecified IP, so that no other can matter.
func (w *ListenerWatch) coversEveryIP(found []netip.AddrPort) bool {
	for _, port := range w.ports {
		if !hw.ListensAt(found, port, netip.Addr{}) {
			return false
		}
	}
	return true
}

// updateIDs drops the listeners that have ended, and scans for new ones if they could matter.
func (w *ListenerWatch) updateIDs() error {
	conn, devices, err := openRDMA()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := w.checkVisibility(conn, devices); err != nil {
		return err
	}

	before := len(w.ids)
	w.ids = slices.DeleteFunc(w.ids, func(id cmID) bool {
		return !slices.Contains(w.ports, id.Addr.Port()) || findCMID(conn, id.device, id.number) != nil
	})
	mayHaveRestarted := len(w.ids) < before
	isScanDue := mayHaveRestarted || !time.Now().Before(w.nextScan)
	if !isScanDue || w.coversEveryIP(w.idAddrs()) {
		return nil
	}
	return w.scan(conn, devices)
}

// scan never drops a listener, because the kernel's list can skip one while connections close.
func (w *ListenerWatch) scan(conn *netlink.Conn, devices []uint32) error {
	all, err := listCMIDs(conn, devices)
	if err != nil {
		return err
	}
	w.nextScan = time.Now().Add(time.Duration(len(all)) * scanRest)
	for _, id := range all {
		isWanted := id.isListening && slices.Contains(w.ports, id.Addr.Port())
		if isWanted && !slices.Contains(w.ids, id) {
			w.ids = append(w.ids, id)
		}
	}
	return nil
}

// checkVisibility returns an error if the kernel may hide a listener that peers can reach.
func (w *ListenerWatch) checkVisibility(conn *netlink.Conn, devices []uint32) error {
	if len(devices) == 0 {
		return errors.New("this network namespace has no RDMA device, so it cannot see rdma_cm's listeners")
	}
	// Linux 5.1 began to number the IDs. An older one refuses the question.
	if err := ignoring(findCMID(conn, devices[0], 0), unix.ENOENT); err != nil {
		return fmt.Errorf("this kernel does not look up rdma_cm's listeners: %w", err)
	}
	pidNamespace, _ := fs.ReadLink(w.tree.FS, "proc/self/ns/pid")
	if pidNamespace != firstPIDNamespace && !w.tree.kernelIsAtLeast(5, 5) {
		return errors.New("a kernel older than Linux 5.5 hides rdma_cm's listeners from a container")
	}
	return nil
}

// updateSockets takes a socket for closed only if two readings lack it, because one can skip a socket while others close.
func (w *ListenerWatch) updateSockets() error {
	sockets, err := w.tree.socketListeners(w.ports)
	if err != nil {
		return err
	}
	isMissing := func(old netip.AddrPort) bool { return !slices.Contains(sockets, old) }
	if slices.ContainsFunc(w.sockets, isMissing) {
		again, err := w.tree.socketListeners(w.ports)
		if err != nil {
			return err
		}
		sockets = append(sockets, again...)
	}
	w.sockets = sockets
	return nil
}

// unexplained returns each of the IPs with each port for which no listener has been found at any of them.
func unexplained(ports []uint16, ips []netip.Addr, found []netip.AddrPort) []netip.AddrPort {
	var addrs []netip.AddrPort
	for _, port := range ports {
		isListenedAt := func(ip netip.Addr) bool { return hw.ListensAt(found, port, ip) }
		if slices.ContainsFunc(ips, isListenedAt) {
			continue
		}
		for _, ip := range ips {
			addrs = append(addrs, netip.AddrPortFrom(ip, port))
		}
	}
	return addrs
}

// accepting returns those of this host's addresses that accept a TCP connection. No list shows
// a server in another network namespace to which the firewall forwards a port.
func accepting(addrs []netip.AddrPort) []netip.AddrPort {
	accepted := make([]netip.AddrPort, len(addrs))
	var dialing sync.WaitGroup
	for i, addr := range addrs {
		dialing.Go(func() {
			conn, err := net.DialTimeout("tcp", addr.String(), connectTimeout)
			if err == nil {
				accepted[i] = addr
				conn.Close()
			}
		})
	}
	dialing.Wait()
	return slices.DeleteFunc(accepted, func(addr netip.AddrPort) bool { return !addr.IsValid() })
}
