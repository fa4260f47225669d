package ibarp

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// local is what the engine knows of its own host.
type local struct {
	links []*link
	// node is this host as lookups see it. It is never in the cache.
	node *node
	ips  map[netip.Addr]*endpoint
	// adverts holds this node's record for each partition.
	adverts  map[hw.PKey]*advert
	sequence wire.Sequence
	services []*publication

	warnedOfFlux, warnedOfGUID bool
}

// An advert is a record of our own, ready to send.
type advert struct {
	record wire.Record
	parts  []wire.Record
	// room is the bytes of questions that fit beside the first part.
	room int
}

func (h *local) link(id hw.InterfaceID) *link {
	for _, l := range h.links {
		if l.ID == id {
			return l
		}
	}
	return nil
}

// linkFor returns the link with the longest prefix that covers ip, or nil.
// Between equals it takes one that is up.
func (h *local) linkFor(ip netip.Addr) (best *link) {
	longest := -1
	for _, l := range h.links {
		if bits := l.subnetOf(ip).Bits(); bits > longest || best != nil && bits == longest && l.up && !best.up {
			best, longest = l, bits
		}
	}
	return best
}

// speakers yields the links of a partition that are up.
func (h *local) speakers(partition hw.PKey) func(yield func(*link) bool) {
	return func(yield func(*link) bool) {
		for _, l := range h.links {
			if l.up && l.in(partition) && !yield(l) {
				return
			}
		}
	}
}

func (h *local) canSpeak(partition hw.PKey) bool {
	return slices.ContainsFunc(h.links, func(l *link) bool { return l.up && l.in(partition) })
}

// canAsk reports whether standard ARP can reach an IP.
func (h *local) canAsk(ip netip.Addr, partition hw.PKey) bool {
	return slices.ContainsFunc(h.links, func(l *link) bool { return l.up && l.in(partition) && l.covers(ip) })
}

func (h *local) ownsAddr(addr hw.Addr) bool {
	return slices.ContainsFunc(h.links, func(l *link) bool { return l.Addr.Same(addr) })
}

func (h *local) ownsIP(ip netip.Addr, partition hw.PKey) bool {
	return h.ips[ip] != nil && slices.ContainsFunc(h.node.endpoints, func(ep *endpoint) bool {
		return ep.partition == partition && slices.Contains(ep.ips, ip)
	})
}

// isAskedFor reports whether a question that was heard in a partition means this node.
func (h *local) isAskedFor(q wire.Question, partition hw.PKey) bool {
	switch {
	case q.IP.IsValid():
		return h.ownsIP(q.IP, partition)
	case q.GUID != 0:
		return q.GUID == h.node.guid || h.node.endpointOn(q.GUID, partition) != nil
	}
	return q.Name == h.node.name
}

// OnLink reports whether the prefix of a local interface, up or down, covers ip.
func (e *Engine) OnLink(ip netip.Addr) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.local.linkFor(ip) != nil
}

// describeSelf rebuilds this node's endpoints and records, and announces those that changed.
func (e *Engine) describeSelf() {
	h, self := &e.local, e.local.node
	if self.guid == 0 {
		e.chooseGUID()
	}
	self.name = ""
	if ValidName(e.cfg.Name) {
		self.name = e.cfg.Name
	}
	self.endpoints, h.ips = nil, map[netip.Addr]*endpoint{}
	records := map[hw.PKey]*wire.Record{}
	for _, l := range h.links {
		advertised := h.describe(l)
		h.addEndpoint(l, &advertised)
		if records[l.partition] == nil {
			records[l.partition] = &wire.Record{Incarnation: self.incarnation, Name: self.name}
		}
		records[l.partition].Endpoints = append(records[l.partition].Endpoints, advertised)
	}
	adverts := map[hw.PKey]*advert{}
	for partition, record := range records {
		adverts[partition] = e.advertise(record, partition)
	}
	h.adverts = adverts
}

// chooseGUID gives the node its GUID, if it can have one yet, and a new incarnation.
func (e *Engine) chooseGUID() {
	self := e.local.node
	self.guid, self.incarnation = e.cfg.GUID, wire.Incarnation(rand.Uint64()|1)
	for _, l := range e.local.links {
		// A child's port GUID is its parent's, and the parent may be in another container.
		if port := l.Addr.GID.GUID(); e.cfg.GUID == 0 && !l.Child && (self.guid == 0 || port < self.guid) {
			self.guid = port
		}
	}
	if self.guid == 0 && len(e.local.links) > 0 && !e.local.warnedOfGUID {
		e.local.warnedOfGUID = true
		e.log(slog.LevelError, ErrNoGUID.Error())
	}
}

func (h *local) describe(l *link) wire.Endpoint {
	advertised := wire.Endpoint{Addr: l.Addr, Up: l.up, Services: h.servicesOn(l)}
	if l.up {
		advertised.LID, advertised.LMC, advertised.MTU, advertised.Rate = l.Port.LID, l.Port.LMC, l.Port.MTU, l.Port.Rate
	}
	for _, prefix := range l.Prefixes {
		if wire.UsableIP(prefix.Addr()) {
			advertised.IPs = append(advertised.IPs, prefix.Addr())
		}
	}
	return advertised
}

func (h *local) addEndpoint(l *link, advertised *wire.Endpoint) {
	ep := &endpoint{
		node: h.node, gid: l.Addr.GID, qpn: l.Addr.QPN, partition: l.partition,
		ips: advertised.IPs, pairs: []pair{{link: l, covers: true, heard: true}},
	}
	ep.describe(advertised)
	if !l.up {
		ep.state = reportedDown
	}
	h.node.endpoints = append(h.node.endpoints, ep)
	for _, ip := range ep.ips {
		if holder := h.ips[ip]; holder == nil || !holder.isLive() {
			h.ips[ip] = ep
		}
	}
}

// advertise returns the partition's advert, a new one if the record has changed.
func (e *Engine) advertise(record *wire.Record, partition hw.PKey) *advert {
	if old := e.local.adverts[partition]; old != nil {
		if record.Sequence = old.record.Sequence; reflect.DeepEqual(record, &old.record) {
			return old
		}
	}
	e.local.sequence++
	record.Sequence = e.local.sequence
	parts, whole := record.Split()
	if !whole {
		e.log(slog.LevelWarn, "this host has more addresses than a node record holds; the rest are not advertised",
			slog.Int("max_interfaces", wire.MaxEndpoints), slog.Int("max_ips", wire.MaxIPs))
	}
	e.announce(partition)
	return &advert{record: *record, parts: parts, room: parts[0].Room()}
}
