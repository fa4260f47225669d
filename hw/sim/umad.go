package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// QueryPath implements hw.SA. Conditions apply to its datagrams too.
func (h *Host) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	client, _, err := h.saClient(q.Port)
	if err != nil {
		return hw.Path{}, err
	}
	return client.QueryPath(ctx, q)
}

// QueryPathTable implements hw.SA.
func (h *Host) QueryPathTable(ctx context.Context, q hw.TableQuery) ([]hw.Path, error) {
	client, _, err := h.saClient(q.Port)
	if err != nil {
		return nil, err
	}
	return client.QueryPathTable(ctx, q)
}

// QueryLID implements hw.SA.
func (h *Host) QueryLID(ctx context.Context, from hw.PortID, lid hw.LID) (hw.NodeRecord, error) {
	client, gid, err := h.saClient(from)
	if err != nil {
		return hw.NodeRecord{}, err
	}
	return client.QueryLID(ctx, gid, lid)
}

// saClient returns the SA client of one of the host's ports, and that port's GID.
func (h *Host) saClient(id hw.PortID) (*sa.Client, hw.GID, error) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	p := h.port(id)
	if p == nil {
		return nil, hw.GID{}, fmt.Errorf("%w: the simulated host has no port %v", hw.ErrNoSAAccess, id)
	}
	if p.client == nil {
		p.client = sa.NewClient(umad{p}, sa.Config{Seed: h.fabric.random.Uint64()})
	}
	return p.client, p.gid(), nil
}

// port returns a port that the host owns or has an interface on, or nil.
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

// Send implements sa.Transport.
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
