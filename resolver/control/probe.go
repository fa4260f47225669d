package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// deliveryGrace lets a peer's reply arrive on a slower rail than the one that
// ended the lookup, or after the peer's own limit on replies.
const deliveryGrace = 500 * time.Millisecond

// probe tries the SA and the extended group from each interface that is up.
func (b Backend) probe(ctx context.Context, p *peer) error {
	entries, err := b.entries(ctx, "")
	if err != nil {
		return err
	}
	locals := slices.DeleteFunc(b.Engine.Status().Interfaces, func(i ibarp.InterfaceStatus) bool { return !i.Up() })
	probes := make([]api.Probe, len(locals))
	var running sync.WaitGroup
	for n, local := range locals {
		probes[n].Interface = local.Name
		running.Go(func() { b.probeSA(ctx, local, &probes[n]) })
		running.Go(func() { b.probeGroup(ctx, local, entries, &probes[n]) })
	}
	running.Wait()
	for _, probe := range probes {
		if err := p.send(api.Reply{Probe: &probe}); err != nil {
			return err
		}
	}
	return nil
}

// probeSA asks for the path from a port to itself, which any SA has.
func (b Backend) probeSA(ctx context.Context, local ibarp.InterfaceStatus, probe *api.Probe) {
	self := hw.PathQuery{Port: local.Port.ID, SGID: local.Addr.GID, DGID: local.Addr.GID, PKey: local.PKey}
	// A limited member has no path to itself, and to say so is an answer too.
	if _, err := b.Engine.QueryPath(ctx, self); err != nil && !errors.Is(err, hw.ErrNoPath) {
		probe.SAError, probe.NoSAAccess = err.Error(), errors.Is(err, hw.ErrNoSAAccess)
	}
}

// probeGroup rechecks the aware peer that was heard last, and sees whether the group carries its reply.
func (b Backend) probeGroup(ctx context.Context, local ibarp.InterfaceStatus, entries []ibarp.Entry, probe *api.Probe) {
	var query *ibarp.Query
	var youngest time.Duration
	for _, entry := range entries {
		for _, e := range entry.Endpoints {
			switch {
			case e.Kind != ibarp.Aware || !e.Live || !slices.Contains(e.Reached, local.Name):
			case entry.UnicastOnly:
				probe.UnicastOnly++
			case query == nil || e.Age < youngest:
				query, youngest = &ibarp.Query{Target: ibarp.Target{GUID: e.GID.GUID()}, Recheck: true}, e.Age
				probe.Asked = cmp.Or(entry.Name, entry.GUID.String())
			}
		}
	}
	if query == nil {
		return
	}
	var node ibarp.Node
	probe.Answered = b.Engine.Lookup(ctx, query, &node) == nil && len(node.Endpoints) > 0
	if !b.heardSince(local) {
		select {
		case <-time.After(deliveryGrace):
		case <-ctx.Done():
		}
	}
	probe.Delivered = b.heardSince(local)
}

func (b Backend) heardSince(before ibarp.InterfaceStatus) bool {
	return slices.ContainsFunc(b.Engine.Status().Interfaces, func(now ibarp.InterfaceStatus) bool {
		return now.ID == before.ID && now.HeardExtended > before.HeardExtended
	})
}
