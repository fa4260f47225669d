package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// verifyInFlight leaves most of the SA client's slots to lookups.
const verifyInFlight = 4

// A claim is what the cache would serve for one endpoint, from one local interface.
type claim struct {
	subject api.Subject
	query   hw.PathQuery
	lid     hw.LID   // zero if unknown
	path    *hw.Path // nil if none is cached
}

// A verifier holds claims against the SA.
type verifier struct {
	engine *ibarp.Engine
	peer   *peer

	mu sync.Mutex // also orders replies
	// trouble holds the failure of each port whose SA is not worth asking again:
	// on a large cache, waiting out every query would take hours.
	trouble map[hw.PortID]error
}

func (b Backend) verify(ctx context.Context, p *peer, text string) error {
	entries, err := b.entries(ctx, text)
	if err != nil {
		return err
	}
	for _, text := range b.Resolver.Contradictions(entries) {
		if err := p.send(api.Reply{Contradiction: text}); err != nil {
			return err
		}
	}
	locals := b.Engine.Status().Interfaces
	v := verifier{engine: b.Engine, peer: p, trouble: map[hw.PortID]error{}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(verifyInFlight)
	for _, entry := range entries {
		if ctx.Err() != nil {
			break
		}
		for _, c := range claims(entry, b.nameOf(entry), locals) {
			group.Go(func() error { return v.check(ctx, c) })
		}
	}
	return group.Wait()
}

func claims(entry ibarp.Entry, name string, locals []ibarp.InterfaceStatus) []claim {
	var all []claim
	for _, e := range entry.Endpoints {
		for _, local := range locals {
			cached := slices.IndexFunc(e.Routes, func(r ibarp.RouteEntry) bool { return r.Via == local.Name })
			if served := e.Live && local.Up() && (e.Via == local.Name || cached >= 0); !served {
				continue
			}
			c := claim{
				subject: api.Subject{Node: entry.GUID, Name: name, GID: e.GID, Via: local.Name},
				query:   hw.PathQuery{Port: local.Port.ID, SGID: local.Addr.GID, DGID: e.GID, PKey: local.PKey},
				lid:     e.LID,
			}
			if cached >= 0 {
				c.path = &e.Routes[cached].Path
			}
			all = append(all, c)
		}
	}
	return all
}

func (v *verifier) check(ctx context.Context, c claim) error {
	v.mu.Lock()
	err := v.trouble[c.query.Port]
	v.mu.Unlock()
	var actual hw.Path
	if err == nil {
		actual, err = v.engine.QueryPath(ctx, c.query)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	verdict := api.Verdict{Subject: c.subject}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		verdict.Differences = c.differences(actual)
	case errors.Is(err, hw.ErrNoPath):
		verdict.Differences = []api.Difference{{Field: "path", Cached: "reachable", Actual: "none"}}
	default:
		v.trouble[c.query.Port] = err
		verdict.Unchecked = err.Error()
	}
	return v.peer.send(api.Reply{Verdict: &verdict})
}

func (c claim) differences(actual hw.Path) []api.Difference {
	var d []api.Difference
	if c.lid != 0 {
		d = appendIfDiffer(d, "lid", c.lid, actual.DLID)
	}
	if cached := c.path; cached != nil {
		d = appendIfDiffer(d, "slid", cached.SLID, actual.SLID)
		d = appendIfDiffer(d, "dlid", cached.DLID, actual.DLID)
		d = appendIfDiffer(d, "pkey", cached.PKey.Partition(), actual.PKey.Partition())
		d = appendIfDiffer(d, "sl", cached.SL, actual.SL)
		d = appendIfDiffer(d, "mtu", cached.MTU, actual.MTU)
		d = appendIfDiffer(d, "rate", cached.Rate, actual.Rate)
		d = appendIfDiffer(d, "life", cached.Lifetime, actual.Lifetime)
		d = appendIfDiffer(d, "tclass", cached.TrafficClass, actual.TrafficClass)
		d = appendIfDiffer(d, "flow", cached.FlowLabel, actual.FlowLabel)
		d = appendIfDiffer(d, "hop", cached.HopLimit, actual.HopLimit)
	}
	return d
}

func appendIfDiffer[T comparable](d []api.Difference, field string, cached, actual T) []api.Difference {
	if cached == actual {
		return d
	}
	return append(d, api.Difference{Field: field, Cached: fmt.Sprint(cached), Actual: fmt.Sprint(actual)})
}
