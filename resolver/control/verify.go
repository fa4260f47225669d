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
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// verifyInFlight leaves most of the SA client's slots to lookups.
const verifyInFlight = 4

// A claim is what a lookup would serve for one endpoint, from one local interface.
type claim struct {
	subject api.Subject
	query   hw.PathQuery
	// lid is zero if it is unknown, and path is nil if none would be served without asking.
	lid  hw.LID
	path *hw.Path
	// localLMC and peerLMC say how many LIDs each of the two ports has.
	localLMC, peerLMC uint8
}

// verify holds the cache against the files, and then against the SA.
func (b Backend) verify(ctx context.Context, c *client, text string) error {
	entries, err := b.entries(ctx, text)
	if err != nil {
		return err
	}
	for _, contradiction := range b.Resolver.Contradictions(entries) {
		if err := c.send(api.Reply{Contradiction: contradiction}); err != nil {
			return err
		}
	}
	locals := b.Engine.Status().Interfaces
	v := verifier{engine: b.Engine, client: c, hasFailed: map[hw.PortID]bool{}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(verifyInFlight)
	for _, entry := range entries {
		if ctx.Err() != nil {
			break
		}
		for _, claim := range claimsOf(entry, b.nameOf(entry), locals) {
			group.Go(func() error { return v.check(ctx, claim) })
		}
	}
	return group.Wait()
}

func claimsOf(entry query.Entry, name string, locals []ibarp.InterfaceStatus) []claim {
	var claims []claim
	for _, e := range entry.Endpoints {
		for _, local := range locals {
			route := slices.IndexFunc(e.Routes, func(r query.RouteEntry) bool { return r.Via == local.Name })
			isUsed := e.Via == local.Name || route >= 0
			if !isUsed || !e.Live || !local.Up() {
				continue
			}
			c := claim{
				subject:  api.Subject{Node: entry.GUID, Name: name, GID: e.GID, Via: local.Name},
				query:    hw.PathQuery{Port: local.Port.ID, SGID: local.Addr.GID, DGID: e.GID, PKey: local.PKey},
				lid:      e.LID,
				localLMC: local.Port.LMC,
				peerLMC:  max(e.LMC, local.Port.LMC),
			}
			if route >= 0 {
				c.path = &e.Routes[route].Path
			}
			claims = append(claims, c)
		}
	}
	return claims
}

// A verifier holds claims against the SA.
type verifier struct {
	engine *ibarp.Engine
	client *client

	// mu guards hasFailed, and keeps replies apart.
	mu sync.Mutex
	// hasFailed has the ports from which one of the verifier's queries has failed.
	hasFailed map[hw.PortID]bool
}

func (v *verifier) check(ctx context.Context, c claim) error {
	actual, err := v.ask(ctx, c.query)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	verdict := api.Verdict{Subject: c.subject}
	switch {
	case err == nil:
		verdict.Differences = c.differences(actual)
	case errors.Is(err, hw.ErrNoPath):
		verdict.Differences = []api.Difference{{Field: "path", Cached: "reachable", Actual: "none"}}
	default:
		v.hasFailed[c.query.Port] = true
		verdict.Unchecked = err.Error()
	}
	return v.client.send(api.Reply{Verdict: &verdict})
}

// ask gives each port's SA one chance. After that it does not ask an SA that the engine
// judges to be failing, because waiting out every query of a large cache would take hours.
func (v *verifier) ask(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	v.mu.Lock()
	hasFailed := v.hasFailed[q.Port]
	v.mu.Unlock()
	if failure := v.engine.SAFailure(q.Port); hasFailed && failure != nil {
		return hw.Path{}, failure
	}
	return v.engine.QueryPath(ctx, q)
}

func (c claim) differences(actual hw.Path) []api.Difference {
	var d differences
	if c.lid != 0 {
		d.compareLIDs("lid", c.lid, actual.DLID, c.peerLMC)
	}
	cached := c.path
	if cached == nil {
		return d
	}
	d.compareLIDs("slid", cached.SLID, actual.SLID, c.localLMC)
	d.compareLIDs("dlid", cached.DLID, actual.DLID, c.peerLMC)
	compare(&d, "pkey", cached.PKey.Partition(), actual.PKey.Partition())
	compare(&d, "sl", cached.SL, actual.SL)
	compare(&d, "mtu", cached.MTU, actual.MTU)
	compare(&d, "rate", cached.Rate, actual.Rate)
	compare(&d, "life", cached.Lifetime, actual.Lifetime)
	compare(&d, "tclass", cached.TrafficClass, actual.TrafficClass)
	compare(&d, "flow", cached.FlowLabel, actual.FlowLabel)
	compare(&d, "hop", cached.HopLimit, actual.HopLimit)
	return d
}

type differences []api.Difference

// compareLIDs lets any of a port's LIDs agree with any other.
func (d *differences) compareLIDs(field string, cached, actual hw.LID, lmc uint8) {
	if !cached.SamePort(actual, lmc) {
		compare(d, field, cached, actual)
	}
}

func compare[T comparable](d *differences, field string, cached, actual T) {
	if cached != actual {
		*d = append(*d, api.Difference{Field: field, Cached: fmt.Sprint(cached), Actual: fmt.Sprint(actual)})
	}
}
