package sim

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// The layout of standard ARP on IPoIB (RFC 4391, section 9.2). It is spelled out
// here so that the simulated kernel cannot share a mistake with the engine.
const (
	atSenderAddr = 8
	atSenderIP   = 28
	atTargetIP   = 52
	standardLen  = 56
)

// A header has the hardware type 32, the protocol IPv4, the two address lengths, and the opcode.
var (
	requestHeader = []byte{0, 32, 0x08, 0x00, hw.AddrLen, 4, 0, 1}
	replyHeader   = []byte{0, 32, 0x08, 0x00, hw.AddrLen, 4, 0, 2}
)

type arpRequest struct {
	sender             hw.Addr
	senderIP, targetIP netip.Addr
}

// parseRequest accepts the requests that Linux would answer. Like Linux, it ignores trailing bytes.
func parseRequest(arp []byte) (arpRequest, bool) {
	if len(arp) < standardLen || !bytes.HasPrefix(arp, requestHeader) {
		return arpRequest{}, false
	}
	return readAddresses(arp), true
}

// readAddresses reads a request or a reply of the standard length.
func readAddresses(arp []byte) arpRequest {
	return arpRequest{
		sender:   hw.AddrFrom([hw.AddrLen]byte(arp[atSenderAddr:])),
		senderIP: netip.AddrFrom4([4]byte(arp[atSenderIP:])),
		targetIP: netip.AddrFrom4([4]byte(arp[atTargetIP:])),
	}
}

func standardARP(header []byte, sender hw.Addr, senderIP netip.Addr, target hw.Addr, targetIP netip.Addr) []byte {
	senderAddr := sender.Bytes()
	targetAddr := target.Bytes()
	return slices.Concat(header, senderAddr[:], senderIP.AsSlice(), targetAddr[:], targetIP.AsSlice())
}

// withHolders adds the unwatched hosts that hold an IP. No other unwatched host
// could react to a request for it, so a broadcast need not visit them.
func (f *Fabric) withHolders(watched []*Host, ip netip.Addr) []*Host {
	hosts := slices.Clip(watched)
	for _, holder := range f.holders[keyOf(ip)] {
		added := hosts[len(watched):]
		if holder.host.inbox == nil && !slices.Contains(added, holder.host) {
			hosts = append(hosts, holder.host)
		}
	}
	return hosts
}

// answers reports whether the kernel answers a request that arrives on this interface.
func (i *Interface) answers(r arpRequest) bool {
	if !i.answersFor(r.targetIP) {
		return false
	}
	// Linux takes a request from one of its own IPs for a forgery.
	return !i.host.holds(r.senderIP) && !i.filters(r.senderIP)
}

func (i *Interface) answersFor(ip netip.Addr) bool {
	if i.holds(ip) || slices.Contains(i.proxied, ip) {
		return true
	}
	return i.answersForSiblings && i.host.holds(ip)
}

// filters reports whether rp_filter drops a packet from this sender, because the route back is by another interface.
func (i *Interface) filters(sender netip.Addr) bool {
	if !i.filtersReversePath || !sender.Is4() {
		return false
	}
	out := i.host.routeTo(sender)
	return out != nil && out != i
}

// routeTo returns the first interface that is up and has a subnet with this IP, or nil.
// As on Linux, the interface need not have a carrier.
func (h *Host) routeTo(ip netip.Addr) *Interface {
	hasRoute := func(p netip.Prefix) bool { return !p.IsSingleIP() && p.Contains(ip) }
	for _, i := range h.interfaces {
		if !i.down && slices.ContainsFunc(i.prefixes, hasRoute) {
			return i
		}
	}
	return nil
}

// unanswered returns the IPs whose subnet's ARP is dropped by rp_filter on this interface.
func (i *Interface) unanswered() []netip.Addr {
	var ips []netip.Addr
	for _, prefix := range i.prefixes {
		if i.filters(prefix.Addr()) && i.carrier() {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

// replyDelay returns how long the kernel waits before it answers. A proxy waits for up to
// Linux's proxy_delay, so that the IP's real holder can answer first.
func (i *Interface) replyDelay(r arpRequest, by hw.Delivery) time.Duration {
	const proxyDelay = 800 * time.Millisecond
	if by == hw.Unicast || !slices.Contains(i.proxied, r.targetIP) {
		return 0
	}
	return time.Duration(i.host.fabric.random.Int64N(int64(proxyDelay)))
}

func (i *Interface) reply(r arpRequest) Frame {
	arp := standardARP(replyHeader, i.addr(), r.targetIP, r.sender, r.senderIP)
	return Frame{From: i, To: r.sender, ARP: arp, Kernel: true}
}

// KernelRequest makes the kernel ask for an IPv4 address, as it does before it
// first sends there. It asks from its first IPv4 address, or from 0.0.0.0.
func (i *Interface) KernelRequest(target netip.Addr) {
	state := i.State()
	source := netip.IPv4Unspecified()
	at := slices.IndexFunc(state.Prefixes, func(p netip.Prefix) bool { return p.Addr().Is4() })
	if at >= 0 {
		source = state.Prefixes[at].Addr()
	}
	i.broadcastRequest(&state, source, target)
}

// KernelAnnounce makes the kernel send a gratuitous ARP for each IPv4 address.
func (i *Interface) KernelAnnounce() {
	state := i.State()
	for _, prefix := range state.Prefixes {
		if ip := prefix.Addr(); ip.Is4() {
			i.broadcastRequest(&state, ip, ip)
		}
	}
}

func (i *Interface) broadcastRequest(state *hw.Interface, source, target netip.Addr) {
	arp := standardARP(requestHeader, state.Addr, source, hw.Addr{}, target)
	i.host.fabric.transmit(Frame{From: i, To: state.Broadcast, ARP: arp, Kernel: true})
}

// solicit does IPv6 neighbour discovery. An interface answers only for its own IPs. The zero address asks all nodes.
func (i *Interface) solicit(ip netip.Addr, to hw.Addr) {
	f := i.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts.Solicitations++
	for _, holder := range f.holders[keyOf(ip)] {
		if holder.host == i.host || !i.reaches(holder) || !holder.reaches(i) {
			continue
		}
		if to != (hw.Addr{}) && !to.Same(holder.addr()) {
			continue
		}
		due, ok := f.roundTrip()
		if !ok {
			continue
		}
		if _, hasEntry := i.neighbours.entries[ip]; hasEntry {
			i.neighbours.learn(due, ip, holder.addr(), true)
		}
		if i.host.inbox != nil {
			answer := hw.Neighbour{Interface: i.id, IP: ip, Addr: holder.addr()}
			i.host.inbox.post(due, func(o hw.Observer) { o.NeighbourAnswered(answer) })
		}
	}
}

// roundTrip returns when the answer arrives to a packet that leaves now. It returns false if either is lost.
func (f *Fabric) roundTrip() (time.Time, bool) {
	received, ok := f.firstArrival(time.Now())
	if !ok {
		return time.Time{}, false
	}
	return f.firstArrival(received)
}
