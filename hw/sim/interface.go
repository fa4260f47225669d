package sim

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"github.com/ibarp/coredns-ibarp/hw"
)

// An InterfaceConfig describes a new interface. Zero fields take working values.
type InterfaceConfig struct {
	// Name is ib0, ib1 and so on by default.
	Name string
	// PKey is hw.DefaultPKey by default. It is added to the port's table if its
	// partition is missing: without the top bit, as a limited member.
	PKey hw.PKey
	// QPN is the lowest free one on the port, from 0x48, by default.
	QPN hw.QPN
	// Prefixes holds each IP with its prefix length.
	Prefixes []netip.Prefix
	// Child marks an interface that shares its parent's port.
	Child bool
	// AnswersForSiblings stands for arp_ignore=0. That is Linux's default, but ibarp asks for 1.
	AnswersForSiblings bool
	// FiltersReversePath stands for rp_filter=1: it ignores ARP from a sender that
	// the host would reach by another interface.
	FiltersReversePath bool
	// MTU is the largest packet that it sends: hw.MaxARPLen by default.
	MTU int
}

const firstQPN hw.QPN = 0x48

// An Interface is an IPoIB interface.
type Interface struct {
	host               *Host
	port               *Port
	name               string
	prefixes           []netip.Prefix
	proxied            []netip.Addr
	neighbours         neighbourTable
	id                 hw.InterfaceID
	mtu                int
	qpn                hw.QPN
	pkey               hw.PKey // The membership bit is always set.
	flags              hw.Flags
	child              bool
	answersForSiblings bool
	filtersReversePath bool
	intercepted        bool // This stands for app_solicit=1.
	down               bool
	removed            bool
}

// AddInterface gives the host an interface that is up. The port may be another
// host's: that makes this host a network namespace, such as a container's.
func (h *Host) AddInterface(p *Port, cfg InterfaceConfig) *Interface {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	pkey := cmp.Or(cfg.PKey, hw.DefaultPKey)
	i := &Interface{
		host:               h,
		port:               p,
		name:               cfg.Name,
		id:                 h.lastID + 1,
		mtu:                cmp.Or(cfg.MTU, hw.MaxARPLen),
		qpn:                cmp.Or(cfg.QPN, p.freeQPN()),
		pkey:               pkey.Partition(),
		flags:              hw.FlagConnected,
		child:              cfg.Child,
		answersForSiblings: cfg.AnswersForSiblings,
		filtersReversePath: cfg.FiltersReversePath,
	}
	i.neighbours.iface = i
	h.lastID++
	h.interfaces = append(h.interfaces, i)
	p.interfaces = append(p.interfaces, i)
	p.join(pkey)
	for _, prefix := range cfg.Prefixes {
		i.addIP(prefix)
	}
	h.reportInterfaces()
	return i
}

func (p *Port) freeQPN() hw.QPN {
	qpn := firstQPN
	for p.interfaceAt(qpn) != nil {
		qpn++
	}
	return qpn
}

func (p *Port) interfaceAt(qpn hw.QPN) *Interface {
	for _, i := range p.interfaces {
		if i.qpn == qpn {
			return i
		}
	}
	return nil
}

// Host returns the host that has the interface.
func (i *Interface) Host() *Host { return i.host }

// Port returns the port that the interface is on now.
func (i *Interface) Port() *Port {
	i.host.fabric.mu.Lock()
	defer i.host.fabric.mu.Unlock()
	return i.port
}

// State returns the interface as its host sees it.
func (i *Interface) State() hw.Interface {
	i.host.fabric.mu.Lock()
	defer i.host.fabric.mu.Unlock()
	return i.snapshot()
}

// AddIP adds an IP, given with its prefix length. Other interfaces may hold it too.
func (i *Interface) AddIP(prefix netip.Prefix) { i.change(func() { i.addIP(prefix) }) }

// Proxy makes the kernel answer ARP here for an IP that the host does not have, as
// proxy_arp does. It answers a broadcast only after up to 800 ms.
func (i *Interface) Proxy(ip netip.Addr) {
	i.change(func() {
		i.removeIP(ip)
		i.proxied = append(i.proxied, ip)
		i.host.fabric.addHolder(ip, i)
	})
}

// RemoveIP removes an IP, if the interface holds it or is its proxy.
func (i *Interface) RemoveIP(ip netip.Addr) { i.change(func() { i.removeIP(ip) }) }

// SetUp brings the interface up or down. Its port stays as it is.
func (i *Interface) SetUp(up bool) { i.change(func() { i.down = !up }) }

// SetQPN changes the QPN and flags of the hardware address, as a reboot may.
func (i *Interface) SetQPN(qpn hw.QPN, flags hw.Flags) {
	i.change(func() {
		i.qpn = qpn
		i.flags = flags
	})
}

// SetPKey moves the interface to another partition, which its port joins.
func (i *Interface) SetPKey(pkey hw.PKey) {
	i.change(func() {
		i.pkey = pkey.Partition()
		i.port.join(pkey)
	})
}

// FailOver treats the interface as an active-backup bond, and makes another port
// its active member. The kernel then sends one gratuitous ARP for each IP.
func (i *Interface) FailOver(to *Port) {
	i.change(func() {
		i.port.interfaces = without(i.port.interfaces, i)
		if to.interfaceAt(i.qpn) != nil {
			i.qpn = to.freeQPN()
		}
		i.port = to
		to.interfaces = append(to.interfaces, i)
		to.join(i.pkey)
	})
	i.KernelAnnounce()
}

// Remove takes the interface away for good.
func (i *Interface) Remove() {
	i.change(func() {
		for len(i.prefixes) > 0 {
			i.removeIP(i.prefixes[0].Addr())
		}
		i.removed = true
		i.port.interfaces = without(i.port.interfaces, i)
		i.host.interfaces = without(i.host.interfaces, i)
	})
}

func (i *Interface) change(apply func()) {
	i.host.fabric.mu.Lock()
	defer i.host.fabric.mu.Unlock()
	apply()
	i.host.reportInterfaces()
}

func (i *Interface) addIP(prefix netip.Prefix) {
	i.removeIP(prefix.Addr())
	i.prefixes = append(i.prefixes, prefix)
	i.host.fabric.addHolder(prefix.Addr(), i)
}

func (i *Interface) removeIP(ip netip.Addr) {
	if !i.holds(ip) && !slices.Contains(i.proxied, ip) {
		return
	}
	i.proxied = without(i.proxied, ip)
	i.prefixes = slices.DeleteFunc(i.prefixes, func(p netip.Prefix) bool { return p.Addr() == ip })
	i.host.fabric.removeHolder(ip, i)
}

func (i *Interface) holds(ip netip.Addr) bool {
	return slices.ContainsFunc(i.prefixes, func(p netip.Prefix) bool { return p.Addr() == ip })
}

func (i *Interface) addr() hw.Addr { return hw.Addr{GID: i.port.gid(), QPN: i.qpn, Flags: i.flags} }

func (i *Interface) carrier() bool {
	isUp := !i.down && !i.removed
	inPartition := i.port.membership(i.pkey) != 0
	return isUp && inPartition && i.port.state == hw.PortActive
}

// carries reports whether packets can pass through the interface.
func (i *Interface) carries() bool { return i.carrier() && i.port.carries() && !i.port.rejoining() }

// reaches reports whether a packet from this interface can arrive at another.
func (i *Interface) reaches(other *Interface) bool {
	if i.pkey != other.pkey || !i.port.shares(other.port, i.pkey) {
		return false
	}
	return i.carries() && other.carries() && !other.port.deaf
}

func (i *Interface) snapshot() hw.Interface {
	return hw.Interface{
		ID:                 i.id,
		Name:               cmp.Or(i.name, "ib"+strconv.Itoa(int(i.id)-1)),
		Addr:               i.addr(),
		Broadcast:          hw.BroadcastGroup(i.pkey),
		PKey:               i.pkey,
		Port:               i.port.snapshot(),
		Prefixes:           slices.Clone(i.prefixes),
		Carrier:            i.carrier(),
		Child:              i.child,
		Disabled:           i.down,
		AnswersForSiblings: i.answersForSiblings,
		Unanswered:         i.unanswered(),
	}
}

// without removes an item from a list, in place.
func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(list, func(item T) bool { return item == unwanted })
}
