package core

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/paths"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

// These rules say which of our links reach an endpoint, where the cache alone does not.

const (
	// surveyAge is how old the SA's word may be in a survey. No event tells a host that a bare port has died.
	surveyAge = time.Second
	// engineLag is how long after its kernel an engine may answer, with the host's other ports.
	engineLag = 200 * time.Millisecond
)

func (l *Lookup) scoped() bool { return l.Scope != self.Scope{} }

func (l *Lookup) scopeIsDown() bool {
	return l.scoped() && !slices.ContainsFunc(l.through, func(link *self.Link) bool { return link.Up() || link.IsBare() })
}

// whole reports whether the lookup wants more than IPs.
func (l *Lookup) whole() bool { return l.LIDs || l.Routes || l.Survey }

// barePorts returns the active ports of the answer's node that have no interface up.
// Its engine's word for them is as fresh as that for the endpoints which are served.
func (l *Lookup) barePorts(g *gathering, served []*neigh.Endpoint) (bare []*neigh.Endpoint) {
	if !l.AllPorts || l.Pool != "" || !slices.ContainsFunc(served, func(ep *neigh.Endpoint) bool { return ep.Kind == neigh.Aware }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.members), func(ep *neigh.Endpoint) bool { return !ep.IsBare() })
}

// seekOnEachLink keeps a node's first reply from passing for its only one.
func (l *Lookup) seekOnEachLink(g *gathering, served []*neigh.Endpoint) {
	scope := l.scope(0)
	reaches := func(link *self.Link) bool {
		return slices.ContainsFunc(served, func(ep *neigh.Endpoint) bool { return scope.Reaches(link, ep) })
	}
	if l.scoped() && g.owner == nil && !slices.ContainsFunc(l.through, reaches) {
		for _, ep := range served {
			if ep.Invited >= l.began {
				l.waitFor(Awaited{}, ep.Invited.Add(engineLag))
			}
		}
	}
	if g.owner == nil || g.owner == g.cache.Local || !l.scoped() && !l.Routes && !l.Survey {
		return
	}
	speaker := g.owner.Find(self.AnyPartition, func(ep *neigh.Endpoint) bool { return ep.Kind == neigh.Aware && ep.Live() })
	for link := range l.through.Working(self.AnyPartition) {
		switch question := neigh.IsAlive(g.owner.GUID, link.Partition); {
		case reaches(link) || speaker == nil:
		case g.owner.Find(link.Partition, func(*neigh.Endpoint) bool { return true }) != nil || !l.scoped():
			if until := speaker.Heard.Add(repliesSpread); l.Core.Now < until {
				l.waitFor(Awaited{}, until)
			}
		case !slices.ContainsFunc(served, func(ep *neigh.Endpoint) bool { return l.through.In(ep.Partition) }):
			// Each partition has a record of its own.
			if missed, _ := l.Core.Prober.Missed(question); missed < l.began {
				l.await(l.ask(neigh.Need{Question: question, Reason: neigh.CheckNode}))
			}
		}
	}
}

// pairOwnPorts lets those of our ports that have heard each other reach each other.
func (l *Lookup) pairOwnPorts(choices []choose.Choice) {
	for i := range choices {
		own := l.Core.Self.Links.With(choices[i].Addr())
		at := slices.IndexFunc(l.through, func(link *self.Link) bool { return own != nil && l.Core.Prober.HasHeard(link, own) })
		if choices[i].Via == nil && at >= 0 {
			choices[i].Via = l.through[at]
		}
	}
}

// pairBySA finds links for the endpoints that ARP has not reached, since the port at either
// end may be bare. It returns the trouble, if any, that kept it from finding out.
func (l *Lookup) pairBySA(choices []choose.Choice, s choose.Scope) (trouble error) {
	if l.Core.config.NoPaths || !l.AllPorts || !l.Routes && !l.Survey && (!l.LIDs || l.Scope.Via == "") {
		return nil
	}
	var used self.Links
	for _, c := range choices {
		used = append(used, c.Via)
	}
	byARP := slices.ContainsFunc(used, func(via *self.Link) bool { return via != nil })
	// Those that have a link of their own rail must not find it taken.
	for _, hasRail := range [...]bool{true, false} {
		for i := range choices {
			c := &choices[i]
			links := l.possibleLinks(c)
			if len(links) == 0 || slices.ContainsFunc(links, func(via *self.Link) bool { return choose.SameRail(c.Endpoint, via) }) != hasRail {
				continue
			}
			var err error
			if c.Via, err = l.firstWithPath(c.Endpoint, choose.InTurn(links, c.Endpoint, used, s)); err != nil {
				trouble = err
			}
			used = append(used, c.Via)
		}
	}
	if !byARP && l.scoped() {
		onRail := func(c choose.Choice) bool { return c.Via != nil && choose.SameRail(c.Endpoint, c.Via) }
		if i := slices.IndexFunc(choices, onRail); i > 0 {
			leader := choices[i]
			copy(choices[1:], choices[:i])
			choices[0] = leader
		}
	}
	return trouble
}

func (l *Lookup) possibleLinks(c *choose.Choice) (links self.Links) {
	for _, from := range l.through {
		unheard := from.IsBare() || from.Up() && (c.IsBare() || l.Survey)
		if unheard && c.Via == nil && c.Kind != neigh.Static && from.Partition == c.Partition && from.Addr.GID.Prefix() == c.GID.Prefix() {
			links = append(links, from)
		}
	}
	return links
}

// firstWithPath asks from one link at a time, as the first will usually do.
func (l *Lookup) firstWithPath(ep *neigh.Endpoint, links self.Links) (_ *self.Link, trouble error) {
	for _, from := range links {
		d := l.demand()
		if l.Survey {
			d.Refresh, d.MaxAge = surveyAge, surveyAge
		}
		route, err := l.route(from, l.Core.Peer(ep, from), d)
		switch pending := l.Core.Table(from).Awaits(paths.Dest{GID: ep.GID, Partition: ep.Partition}); {
		case err == nil && (!route.Stale || !l.Survey):
			return from, nil
		case errors.Is(err, hw.ErrNoPath):
		case pending && l.Waiting():
			return nil, hw.ErrSASilent
		case err == nil:
			trouble = hw.ErrSASilent
		default:
			trouble = err
		}
	}
	return nil, trouble
}

// narrow leaves out what the scope or the pool has no use for, and in a survey lists that as lost.
func (l *Lookup) narrow(a *Answer, g *gathering, trouble error) {
	a.Surveyed = l.Survey
	untold := l.Core.config.NoPaths || errors.Is(trouble, hw.ErrNoSAAccess)
	if l.scoped() || l.Pool != "" || l.Survey {
		a.Endpoints = slices.DeleteFunc(a.Endpoints, func(c choose.Choice) bool {
			return c.Via == nil && (!l.Survey || !untold || l.scoped() || !c.IsBare() && !slices.ContainsFunc(l.through, (*self.Link).IsBare))
		})
	}
	if l.Survey {
		l.listLost(a, g)
	}
}

func (l *Lookup) listLost(a *Answer, g *gathering) {
	for _, ep := range g.members {
		wasReached := slices.ContainsFunc(l.through, func(link *self.Link) bool { return ep.Contact(link).Refused })
		switch {
		case !l.through.In(ep.Partition) || slices.ContainsFunc(a.Endpoints, func(c choose.Choice) bool { return c.Endpoint == ep }):
		case (ep.Live() || ep.IsBare()) && !wasReached:
			a.Unreached = append(a.Unreached, choose.Choice{Endpoint: ep})
		default:
			a.Dead = append(a.Dead, choose.Choice{Endpoint: ep})
		}
	}
	// A legacy port that has never been heard shows only as an IP that nobody answers for.
	for _, ip := range g.missing {
		if g.owner == nil && len(g.members) > 0 && ip.Is4() && l.through.CanAsk(ip, self.AnyPartition) {
			a.Dead = append(a.Dead, choose.Choice{Endpoint: new(neigh.Endpoint), Offered: []netip.Addr{ip}})
		}
	}
}

// ownPorts is the survey of the scope's links themselves.
func (l *Lookup) ownPorts() Answer {
	local := l.Core.Cache.Local
	a := Answer{GUID: local.GUID, Name: local.Name}
	for i, link := range l.Core.Self.Links {
		switch c := (choose.Choice{Endpoint: local.Endpoints[i], Via: link}); {
		case !slices.Contains(l.through, link):
		case link.Up() || link.IsBare():
			a.Endpoints, a.LIDs = append(a.Endpoints, c), append(a.LIDs, link.Port.LID)
		default:
			a.Dead = append(a.Dead, c)
		}
	}
	return a
}
