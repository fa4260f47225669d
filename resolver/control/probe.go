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
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// deliveryGrace is how long a probe waits for a peer's reply after the lookup has ended. The reply
// on another rail may have ended it, and the peer limits the rate of its replies.
const deliveryGrace = 500 * time.Millisecond

// probe tries the SA and the extended group from each interface that is up.
func (b Backend) probe(ctx context.Context, c *client) error {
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
		if err := c.send(api.Reply{Probe: &probe}); err != nil {
			return err
		}
	}
	return nil
}

// probeSA asks for the path from a port to itself, which any SA has. It then asks for the table of all paths.
func (b Backend) probeSA(ctx context.Context, local ibarp.InterfaceStatus, probe *api.Probe) {
	toItself := hw.PathQuery{Port: local.Port.ID, SGID: local.Addr.GID, DGID: local.Addr.GID, PKey: local.PKey}
	_, err := b.Engine.QueryPath(ctx, toItself)
	// A limited member has no path to itself. An SA that says so has answered too.
	if err != nil && !errors.Is(err, hw.ErrNoPath) {
		probe.SAError = err.Error()
		probe.NoSAAccess = errors.Is(err, hw.ErrNoSAAccess)
		return
	}
	if b.Engine.Status().Config.Paths != ibarp.PathsOff {
		probe.Table = b.probeTable(ctx, local)
	}
}

// probeGroup rechecks the aware peer that was heard last, and sees whether the extended group carries its reply.
func (b Backend) probeGroup(ctx context.Context, local ibarp.InterfaceStatus, entries []query.Entry, probe *api.Probe) {
	port := pickPeer(local, entries, probe)
	if port == 0 {
		return
	}
	node, err := b.Engine.Lookup(ctx, query.Query{Target: query.Target{GUID: port}, Recheck: true}, nil)
	probe.Answered = err == nil && len(node.Endpoints) > 0
	if !b.heardSince(local) {
		select {
		case <-time.After(deliveryGrace):
		case <-ctx.Done():
		}
	}
	probe.Delivered = b.heardSince(local)
}

// pickPeer returns the port of the aware peer that an interface has heard last, or zero.
// It notes that peer's name in the probe, and counts the peers that are heard only by unicast.
func pickPeer(local ibarp.InterfaceStatus, entries []query.Entry, probe *api.Probe) hw.GUID {
	var port hw.GUID
	var youngest time.Duration
	for _, entry := range entries {
		for _, e := range entry.Endpoints {
			if e.Kind != query.Aware || !e.Live || !slices.Contains(e.Reached, local.Name) {
				continue
			}
			switch {
			case entry.UnicastOnly:
				probe.UnicastOnly++
			case port == 0 || e.Age < youngest:
				port = e.Port()
				youngest = e.Age
				probe.Asked = cmp.Or(entry.Name, entry.GUID.String())
			}
		}
	}
	return port
}

// heardSince reports whether an interface has heard the extended group since its status was taken.
func (b Backend) heardSince(before ibarp.InterfaceStatus) bool {
	return slices.ContainsFunc(b.Engine.Status().Interfaces, func(now ibarp.InterfaceStatus) bool {
		return now.ID == before.ID && now.HeardExtended > before.HeardExtended
	})
}
