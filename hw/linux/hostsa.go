package linux

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/ibarp/coredns-ibarp/hw"
)

// QueryPath implements hw.SA.
func (h *Host) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	port, err := h.saPortOf(q.Port)
	if err != nil {
		return hw.Path{}, err
	}
	path, err := port.client.QueryPath(ctx, q)
	if errors.Is(err, hw.ErrSASilent) && !errors.Is(err, hw.ErrSADeclined) {
		h.noteSATrouble(q.Port)
	}
	return path, err
}

// QueryPathTable implements hw.SA. A table that does not come is no sign of trouble, since a hardened SA drops the query.
func (h *Host) QueryPathTable(ctx context.Context, q hw.TableQuery) ([]hw.Path, error) {
	port, err := h.saPortOf(q.Port)
	if err != nil {
		return nil, err
	}
	return port.client.QueryPathTable(ctx, q)
}

// QueryLID implements hw.SA.
func (h *Host) QueryLID(ctx context.Context, from hw.PortID, lid hw.LID) (hw.NodeRecord, error) {
	port, err := h.saPortOf(from)
	if err != nil {
		return hw.NodeRecord{}, err
	}
	gid, err := h.tree.portGID(from)
	if err != nil {
		return hw.NodeRecord{}, fmt.Errorf("%w: %w", hw.ErrNoSAAccess, err)
	}
	record, err := port.client.QueryLID(ctx, gid, lid)
	if errors.Is(err, hw.ErrSASilent) || errors.Is(err, context.DeadlineExceeded) {
		h.noteSATrouble(from)
	}
	return record, err
}

// saPortOf returns a port's SA client, which it makes at the first query.
func (h *Host) saPortOf(id hw.PortID) (*saPort, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closing.Err() != nil {
		return nil, fmt.Errorf("%w: %w", hw.ErrNoSAAccess, os.ErrClosed)
	}
	if h.saPorts[id] == nil {
		h.saPorts[id] = newSAPort(h.tree, id, func() { h.noteSATrouble(id) })
	}
	return h.saPorts[id], nil
}

// noteSATrouble makes Watch read the port again soon, because it may have another SM.
func (h *Host) noteSATrouble(id hw.PortID) {
	h.mu.Lock()
	events := h.events[id]
	events.saTroubles++
	h.events[id] = events
	h.mu.Unlock()
}

func (h *Host) noteReregistration(id hw.PortID) {
	h.mu.Lock()
	events := h.events[id]
	events.reregistrations++
	h.events[id] = events
	h.mu.Unlock()
	h.lookAgain()
}
