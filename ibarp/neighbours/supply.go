package neighbours

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file says what the kernel is told under kernel_arp, and when an entry of ours is taken back.

const (
	// idlePause is the time between reviews of an entry of ours that the kernel is not using.
	idlePause = 15 * time.Second
	// kernelAsker gives the kernel's requests a share of the engine's limits, as if it were one more user.
	kernelAsker query.Asker = 1
)

// answer takes the kernel's request for an address.
func (s *supplier) answer(k key) {
	iface := s.interfaceOf(k.on)
	if iface == nil {
		return
	}
	counts := s.mender.reporter
	if !isOnLink(iface, k.ip) {
		counts.declined.Add(1)
		s.askAsKernel(iface, k.ip)
		return
	}
	isStarted := s.lookups.start(k, func(ctx context.Context) {
		holder, isFound := s.lookUp(ctx, iface, query.Query{Target: query.Target{IP: k.ip}})
		isWritten := isFound && s.write(k, holder.Addr)
		if isWritten {
			counts.answered.Add(1)
		} else {
			counts.declined.Add(1)
		}
	})
	if !isStarted {
		counts.declined.Add(1)
	}
}

func isOnLink(iface *hw.Interface, ip netip.Addr) bool {
	return wire.UsableIP(ip) && slices.ContainsFunc(iface.Prefixes, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// askAsKernel sends the request that the kernel would send a second later. It is for
// the IPs that the engine does not keep, such as a router's link-local address.
func (s *supplier) askAsKernel(iface *hw.Interface, ip netip.Addr) {
	host := s.mender.host
	if ip.Is6() {
		_ = host.Solicit(iface.ID, ip) // If this fails, the kernel asks.
		return
	}
	at := slices.IndexFunc(iface.Prefixes, func(p netip.Prefix) bool { return p.Addr().Is4() })
	if at >= 0 {
		sender := ibarp.Neighbour{Sender: iface.Addr, SenderIP: iface.Prefixes[at].Addr()}
		_ = host.Send(iface.ID, iface.Broadcast, arpRequest(sender, ip))
	}
}

// lookUp has the engine find an IP's holder through one interface. It reports false if the engine is not sure.
func (s *supplier) lookUp(ctx context.Context, iface *hw.Interface, q query.Query) (ibarp.Neighbour, bool) {
	q.Scope = query.Scope{Via: iface.Name}
	q.Asker = kernelAsker
	if _, err := s.engine.Lookup(ctx, q, nil); err != nil {
		return ibarp.Neighbour{}, false
	}
	return s.mender.cache.Confirmed(iface.ID, q.Target.IP)
}

// review acts on an entry that is not a permanent one. It returns when to look again, or mono.Never.
func (s *supplier) review(kernel hw.NeighbourEntry, changedAt mono.Time) mono.Time {
	if !kernel.HasAddr() && !kernel.Supplied {
		return mono.Never // The entry has gone since its review was scheduled.
	}
	k := key{kernel.Interface, kernel.IP}
	holder, isConfirmed := s.mender.cache.Confirmed(k.on, k.ip)
	isWrong := isConfirmed && kernel.HasAddr() && !kernel.Addr.Same(holder.Addr)
	hasOldFlags := isConfirmed && s.hasWritten(kernel) && kernel.Addr != holder.Addr
	if isWrong || hasOldFlags {
		s.correct(kernel, changedAt, holder)
	}
	if !kernel.Supplied {
		return mono.Never
	}

	now := mono.Now()
	switch {
	case !kernel.HasAddr():
		s.remove(k) // The kernel's own check has failed.
	case isConfirmed && !kernel.InUse:
		return now.Add(idlePause)
	case isConfirmed:
	case s.hasWritten(kernel) && !s.mender.cache.MayHold(k.on, k.ip, kernel.Addr):
		s.remove(k)
	case kernel.InUse: // The kernel checks the entry itself, and says when it falls idle.
	case now < changedAt.Add(idlePause):
		return changedAt.Add(idlePause)
	default:
		s.remove(k) // Nobody vouches for it now. So its next use has the holder checked.
	}
	return mono.Never
}

// correct replaces a wrong address. If the kernel has learned that since the engine
// last heard the holder, the kernel may know better, so the holder must first answer again.
func (s *supplier) correct(kernel hw.NeighbourEntry, changedAt mono.Time, holder ibarp.Neighbour) {
	if s.hasWritten(kernel) || holder.HeardAt > changedAt {
		s.replace(kernel, holder)
		return
	}
	iface := s.interfaceOf(kernel.Interface)
	if iface == nil {
		return
	}
	s.lookups.start(key{kernel.Interface, kernel.IP}, func(ctx context.Context) {
		holder, isFound := s.lookUp(ctx, iface, query.Query{Target: query.Target{IP: kernel.IP}, Recheck: true})
		if isFound && holder.HeardAt > changedAt && !holder.Addr.Same(kernel.Addr) {
			s.replace(kernel, holder)
		}
	})
}

func (s *supplier) replace(kernel hw.NeighbourEntry, holder ibarp.Neighbour) {
	if isWritten := s.write(key{kernel.Interface, kernel.IP}, holder.Addr); isWritten {
		s.mender.reporter.report(mended, kernel, holder)
	}
}
