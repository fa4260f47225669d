package core

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// These rules weigh what a site's files say of a host against what has been heard.

const (
	// portWait is how long a host that is known only by its ports has to show
	// that it is aware. A legacy one never answers, and must not cost much.
	portWait = 400 * time.Millisecond
	// portRest is how long it is then left alone. If it becomes aware, it says so itself.
	portRest = time.Minute
)

func (g *gathering) fromFiles() bool { return len(g.group.Endpoints) > 0 }

// findGroup returns the host in the files that the members lead to, if any.
func (g *gathering) findGroup() (Group, bool) {
	live := slices.DeleteFunc(slices.Clone(g.members), func(ep *neigh.Endpoint) bool { return !ep.Live() })
	scope := g.scope(0)
	for _, ep := range live {
		for _, ip := range choose.IPs(ep, scope) {
			floats := len(ep.Recorded()) > 0 && ip != scope.IP && !choose.IsPrimary(ep, ip, scope)
			if floats || g.links.For(ip) == nil {
				continue
			}
			if group, ok := g.lookup.GroupOf(wire.Question{IP: ip}); ok {
				return group, true
			}
		}
	}
	// A node's GUID is that of one of its ports, unless it is a guest on them.
	if guid, _ := g.identity(nil); len(live) > 0 && guid != 0 {
		return g.lookup.GroupOf(wire.Question{GUID: guid})
	}
	return Group{}, false
}

func (g *gathering) holdsGroupIP(ep *neigh.Endpoint) bool {
	return slices.ContainsFunc(ep.IPs, func(ip netip.Addr) bool { return slices.Contains(g.group.IPs, ip) })
}

// isGuest reports whether an aware node merely uses a port of a host whose IPs a legacy one holds.
func (g *gathering) isGuest(ep *neigh.Endpoint) bool {
	return g.fromFiles() && ep.Kind == neigh.Aware && g.owner == nil && ep.Node.GUID != g.group.GUID &&
		slices.ContainsFunc(g.members, g.holdsGroupIP)
}

// isStranger reports whether only a port ties a legacy endpoint to the host, and
// there is better evidence that it is somebody else's.
func (g *gathering) isStranger(ep *neigh.Endpoint) bool {
	if ep.Kind != neigh.Legacy || g.holdsGroupIP(ep) {
		return false
	}
	moved := g.lookup.GroupOf != nil && slices.ContainsFunc(ep.IPs, func(ip netip.Addr) bool { // to another machine
		other, _ := g.lookup.GroupOf(wire.Question{IP: ip})
		return len(other.Ports) > 0 && other.GUID != g.group.GUID
	})
	return moved || slices.ContainsFunc(g.members, func(other *neigh.Endpoint) bool { // containers share the port
		return other != ep && other.Live() && other.GID == ep.GID && other.Partition == ep.Partition
	})
}

// hasOutlivedFiles reports whether none of the ports that answer is in the files any more.
func (g *gathering) hasOutlivedFiles(served []*neigh.Endpoint) bool {
	return g.fromFiles() && len(served) > 0 &&
		!slices.ContainsFunc(served, func(ep *neigh.Endpoint) bool { return slices.Contains(g.group.Ports, ep.Port()) })
}

// seekPorts asks by its port GUIDs for a host that has no IP to ask for.
func (l *Lookup) seekPorts(g *gathering) {
	for _, port := range g.group.Ports {
		question := neigh.Question{Target: wire.Question{GUID: port}}
		missed, excuse := l.Core.Prober.Missed(question)
		if rested := missed.Add(portRest); excuse == nil && l.Core.Now < rested {
			l.Lease.EndBy(rested)
		} else if q := l.ask(neigh.Need{Question: question}); q != nil && !q.Finished && !q.Recalled {
			g.count(2, false)
			l.waitFor(Awaited{Inquiry: q}, q.Since.Add(portWait))
		}
	}
}

// staticEndpoints returns the endpoints that only the files know, as the SA corrects them.
func (l *Lookup) staticEndpoints(g *gathering, served []*neigh.Endpoint) (filed []*neigh.Endpoint) {
	whole := l.whole()
	withoutIP := whole && !g.silentIPsExplainPorts(served)
	for _, ep := range g.group.Endpoints {
		if len(ep.IPs) == 0 && !withoutIP || g.fabricSpeaksFor(ep, served) {
			continue
		}
		if whole {
			switch route, err := l.RouteTo(ep.Port(), ep.Partition); {
			case errors.Is(err, hw.ErrNoPath) && len(ep.IPs) == 0:
				continue // with an off-link IP, it may well be alive on a fabric that this SA does not run
			case err == nil && !route.Stale:
				ep = ep.Through(route.From, route.Path)
			case err == nil && route.DLID != ep.LID:
				unsure := *ep
				ep, unsure.LID = &unsure, 0 // the file's is known to be old, and the SA's may be
			}
		}
		filed = append(filed, ep)
	}
	return filed
}

// sameAs matches a file's endpoint. It ignores the QPN, which a reboot may have changed since.
func sameAs(filed *neigh.Endpoint) func(*neigh.Endpoint) bool {
	return func(heard *neigh.Endpoint) bool {
		return heard.Port() == filed.Port() && heard.In(partitionOf(filed.Partition))
	}
}

func partitionOf(pkey hw.PKey) hw.PKey {
	if pkey == 0 {
		return self.AnyPartition
	}
	return pkey.Partition()
}

// fabricSpeaksFor reports whether ARP can ask for a file's endpoint, or already knows it.
func (g *gathering) fabricSpeaksFor(filed *neigh.Endpoint, served []*neigh.Endpoint) bool {
	for heard := range g.cache.Index.OnPort(filed.Port()) {
		if sameAs(filed)(heard) && !heard.Live() {
			return true
		}
	}
	return slices.ContainsFunc(served, sameAs(filed)) || slices.ContainsFunc(filed.IPs, func(ip netip.Addr) bool { return g.links.For(ip) != nil })
}

// silentIPsExplainPorts reports whether the host has an unanswered IP for each
// port that has not been heard. A hosts file and a dump do not say which IP is
// on which port, but then each of those ports has been asked for, and is dead.
func (g *gathering) silentIPsExplainPorts(served []*neigh.Endpoint) bool {
	unexplained := 0
	for _, ep := range g.group.Endpoints {
		if len(ep.IPs) == 0 && !slices.ContainsFunc(served, sameAs(ep)) {
			unexplained++
		}
	}
	for _, ip := range g.group.IPs {
		holds := func(ep *neigh.Endpoint) bool { return slices.Contains(ep.IPs, ip) }
		if ip.Is4() && g.links.For(ip) != nil && !slices.ContainsFunc(served, holds) && !slices.ContainsFunc(g.group.Endpoints, holds) {
			unexplained--
		}
	}
	return unexplained <= 0
}
