package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// lifetime is what OpenSM gives a path by default.
const lifetime = 18

// virtualHopLimit is that of a path with a virtual function at either end.
const virtualHopLimit = 2

// maxBacklog is how far behind OpenSM's SA can be before it drops queries.
const maxBacklog = 10 * time.Second

// QueryPath implements hw.SA. Conditions apply to its datagrams too.
func (h *Host) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	client := h.clientOf(q.Port)
	if client == nil {
		return hw.Path{}, fmt.Errorf("%w: the simulated host has no port %v", hw.ErrNoSAAccess, q.Port)
	}
	return client.QueryPath(ctx, q)
}

// QueryLID implements hw.SA.
func (h *Host) QueryLID(ctx context.Context, from hw.PortID, lid hw.LID) (hw.NodeRecord, error) {
	client := h.clientOf(from)
	if client == nil {
		return hw.NodeRecord{}, fmt.Errorf("%w: the simulated host has no port %v", hw.ErrNoSAAccess, from)
	}
	return client.QueryLID(ctx, lid)
}

func (h *Host) clientOf(id hw.PortID) *sa.Client {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	p := h.port(id)
	if p == nil {
		return nil
	}
	if p.client == nil {
		p.client = sa.NewClient(umad{p}, sa.Config{Seed: h.fabric.random.Uint64()})
	}
	return p.client
}

func (h *Host) port(id hw.PortID) *Port {
	for _, i := range h.interfaces {
		if i.port.id() == id {
			return i.port
		}
	}
	for _, p := range h.ports {
		if p.id() == id {
			return p
		}
	}
	return nil
}

// A umad carries one port's datagrams to its rail's SA, and the answers back.
type umad struct{ port *Port }

func (u umad) Send(datagram []byte) error {
	request, err := mad.DecodeRequest(datagram)
	if err != nil {
		return fmt.Errorf("the simulated SA cannot read the query: %w", err)
	}
	response, due, ok := u.port.rail.serve(u.port, request)
	if !ok {
		return nil
	}
	deliver := func() { u.port.client.Deliver(response.Encode()) }
	if wait := time.Until(due); wait > 0 {
		time.AfterFunc(wait, deliver)
	} else {
		deliver()
	}
	return nil
}

// serve works out the SA's answer to a port, and when it arrives, if it does.
func (r *Rail) serve(asker *Port, request mad.Request) (_ mad.Response, due time.Time, ok bool) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	if !asker.carries() {
		return mad.Response{}, due, false
	}
	r.queries++
	response := mad.Response{TID: request.TID, Status: mad.StatusNoRecords}
	if path, found := pathBetween(r.portAt(request.SGID), r.portAt(request.DGID), request.PKey); found {
		response.Status, response.Path = mad.StatusOK, path
	}
	if p := r.portWith(request.LID); p != nil {
		response.Status, response.Node = mad.StatusOK, hw.NodeRecord{GUID: p.guid, LID: p.lid, Number: p.id().Number, Description: p.description()}
	}
	due, ok = r.askSA(time.Now())
	return response, due, ok && !asker.deaf
}

// askSA returns when the answer to a query that leaves at a given time arrives, if it does.
func (r *Rail) askSA(leaves time.Time) (due time.Time, ok bool) {
	there, copies := r.fabric.arrivals(leaves)
	if copies == 0 {
		return due, false
	}
	served := there[0]
	if r.saTurn > 0 {
		backlog := max(0, r.saFreeAt.Sub(served))
		if backlog >= maxBacklog || r.saSilent {
			return due, false
		}
		served = served.Add(backlog + r.saTurn)
		r.saFreeAt = served
	}
	back, copies := r.fabric.arrivals(served)
	return back[0].Add(r.saDelay), copies > 0 && !r.saSilent
}

// awaitPath returns when a unicast that is ready at a given time leaves, if it does.
func (r *Rail) awaitPath(from, to *Port, ready time.Time) (leaves time.Time, ok bool) {
	if r.kernelPaths == nil {
		return ready, true
	}
	if leaves, ok = r.kernelPaths[[2]*Port{from, to}]; !ok {
		if leaves, ok = r.askSA(ready); ok {
			r.kernelPaths[[2]*Port{from, to}] = leaves
		}
	}
	return ready.Add(max(0, leaves.Sub(ready))), ok
}

// PathTo returns the path that the SA would give now, without counting as a query.
func (p *Port) PathTo(to *Port, pkey hw.PKey) (hw.Path, bool) {
	p.rail.fabric.mu.Lock()
	defer p.rail.fabric.mu.Unlock()
	return pathBetween(p, to, pkey)
}

func pathBetween(from, to *Port, pkey hw.PKey) (hw.Path, bool) {
	if from == nil || to == nil || !from.active() || !to.active() || !from.shares(to, pkey) {
		return hw.Path{}, false
	}
	path := hw.Path{
		SGID: from.gid(), DGID: to.gid(), SLID: from.lid, DLID: to.lid, PKey: pkey.Partition(),
		MTU: min(from.mtu, to.mtu), Rate: min(from.rate, to.rate), SL: to.sl, Lifetime: lifetime,
	}
	if from.virtual || to.virtual {
		path.HopLimit = virtualHopLimit
	}
	return path, true
}
