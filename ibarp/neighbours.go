package ibarp

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// Neighbours is the cache as the kernel's neighbour table would have it: one address for each interface and IP.
type Neighbours struct{ engine *Engine }

// A Neighbour is the confirmed holder of an IP, as one interface sees it.
type Neighbour = core.Neighbour

// A NeighbourFollower is told when an IP's address is worth a look. Its methods may be
// called under the engine's lock, so they must be quick, and must not call the engine.
type NeighbourFollower interface {
	// Claimed gives IPs whose holder has changed, has announced a change, or may be dead.
	Claimed(ips []netip.Addr)
	// Served gives the IPs that a lookup has just served for an address.
	Served(ips []netip.Addr, addr hw.Addr)
}

// Neighbours returns the cache's view for the kernel's neighbour table.
func (e *Engine) Neighbours() Neighbours { return Neighbours{e} }

// Confirmed returns the holder of an IP, if an interface reaches it and the cache has recent word of it.
// It does not ask the fabric. It confirms every address that a ready answer can still serve, unless two hosts claim the IP.
func (n Neighbours) Confirmed(on hw.InterfaceID, ip netip.Addr) (Neighbour, bool) {
	e := n.engine
	e.lock()
	defer e.unlock()
	if e.stopped {
		return Neighbour{}, false
	}
	return e.core.Neighbour(on, ip)
}

// MayHold reports whether an address still has an IP and is alive, as far as the cache knows. It does not ask the fabric.
func (n Neighbours) MayHold(on hw.InterfaceID, ip netip.Addr, addr hw.Addr) bool {
	e := n.engine
	e.lock()
	defer e.unlock()
	return e.core.MayHold(on, ip, addr)
}

// Follow sets the engine's one follower.
func (n Neighbours) Follow(follower NeighbourFollower) {
	e := n.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.follower.Store(&follower)
	e.core.ListClaims = true
}

func (n Neighbours) reportClaimed(ips []netip.Addr) {
	if len(ips) > 0 {
		follower := *n.engine.follower.Load()
		follower.Claimed(ips)
	}
}

func (n Neighbours) reportServed(answers ...query.Answer) {
	follower := n.engine.follower.Load()
	if follower == nil {
		return
	}
	for i := range answers {
		for j := range answers[i].Endpoints {
			ep := &answers[i].Endpoints[j]
			(*follower).Served(ep.IPs, hw.Addr{GID: ep.GID, QPN: ep.QPN})
		}
	}
}
