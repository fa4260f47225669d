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

// Hardware type 32, IPv4, the two address lengths, and the opcode.
var (
	requestHeader = []byte{0, 32, 0x08, 0x00, hw.AddrLen, 4, 0, 1}
	replyHeader   = []byte{0, 32, 0x08, 0x00, hw.AddrLen, 4, 0, 2}
)

type arpRequest struct {
	sender             hw.Addr
	senderIP, targetIP netip.Addr
}

// parseRequest accepts what Linux would answer, and so ignores trailing bytes.
func parseRequest(arp []byte) (arpRequest, bool) {
	if len(arp) < standardLen || !bytes.HasPrefix(arp, requestHeader) {
		return arpRequest{}, false
	}
	return arpRequest{
		sender:   hw.AddrFrom([hw.AddrLen]byte(arp[atSenderAddr:])),
		senderIP: netip.AddrFrom4([4]byte(arp[atSenderIP:])),
		targetIP: netip.AddrFrom4([4]byte(arp[atTargetIP:])),
	}, true
}

func standardARP(header []byte, sender hw.Addr, senderIP netip.Addr, target hw.Addr, targetIP netip.Addr) []byte {
	senderAddr, targetAddr := sender.Bytes(), target.Bytes()
	return slices.Concat(header, senderAddr[:], senderIP.AsSlice(), targetAddr[:], targetIP.AsSlice())
}

// withHolders adds the unwatched hosts that hold an IP. No other unwatched host
// could react to a request for it, so a broadcast need not visit them.
func (f *Fabric) withHolders(watched []*Host, ip netip.Addr) []*Host {
	hosts := slices.Clip(watched)
	for _, holder := range f.holders[keyOf(ip)] {
		if holder.host.inbox == nil && !slices.Contains(hosts[len(watched):], holder.host) {
			hosts = append(hosts, holder.host)
		}
	}
	return hosts
}

// answers reports whether the kernel answers a request that arrives here. Linux
// takes one from any of its own IPs for a forgery.
func (i *Interface) answers(r arpRequest) bool {
	ours := i.holds(r.targetIP) || i.answersForSiblings && i.host.holds(r.targetIP) || slices.Contains(i.proxied, r.targetIP)
	return ours && !i.host.holds(r.senderIP) && !i.filters(r.senderIP)
}

// filters reports whether the reverse path leads elsewhere. A subnet's route is by the
// first interface that is up and has it, whether that has a carrier or not.
func (i *Interface) filters(sender netip.Addr) bool {
	if !i.filtersReversePath || !sender.Is4() {
		return false
	}
	route := slices.IndexFunc(i.host.interfaces, func(other *Interface) bool {
		return !other.down && slices.ContainsFunc(other.prefixes, func(p netip.Prefix) bool { return !p.IsSingleIP() && p.Contains(sender) })
	})
	return route >= 0 && i.host.interfaces[route] != i
}

func (i *Interface) unanswered() (ips []netip.Addr) {
	for _, prefix := range i.prefixes {
		if i.filters(prefix.Addr()) && i.carrier() {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

// replyDelay is Linux's proxy_delay, which lets an IP's real holder answer first.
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
	if at := slices.IndexFunc(state.Prefixes, func(p netip.Prefix) bool { return p.Addr().Is4() }); at >= 0 {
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

// solicit is neighbour discovery, in which an interface answers only for its own IPs.
func (i *Interface) solicit(ip netip.Addr) {
	f := i.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts.Solicitations++
	for _, holder := range f.holders[keyOf(ip)] {
		if holder.host == i.host || !i.reaches(holder) || !holder.reaches(i) {
			continue
		}
		if due, ok := f.roundTrip(); ok && i.host.inbox != nil {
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
