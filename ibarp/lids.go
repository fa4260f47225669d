package ibarp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

const (
	// A scan of every LID must not bury the SA.
	lidQueryRate, lidQueryBurst = 500, 4096
	// lidDeadline bounds the whole search, and lidPatience the wait for a NodeRecord.
	lidDeadline = 1800 * time.Millisecond
	lidPatience = time.Second
	// unheldLIDAge is how long it is remembered that the SA knows no holder, or did not say.
	unheldLIDAge  = 3 * time.Second
	maxLIDAnswers = 16384
)

// A Holder is a port that has a LID, or had it last.
type Holder struct {
	// Node has that port's endpoint alone, which is Static if it has never been heard.
	Node
	// Active is set if its engine or the SA vouches for that.
	Active bool
	// Partial is set if an SA was silent, so that another port may have the LID on its subnet.
	Partial bool
	// Description is the adapter's, if the SA was asked. It may be any bytes.
	Description string
}

// A lidDirectory remembers the SAs' NodeRecords.
type lidDirectory struct {
	answers *lru.Cache[lidQuestion, lidAnswer]
	limit   *rate.Limiter
}

type lidQuestion struct {
	from hw.PortID
	lid  hw.LID
}

type lidAnswer struct {
	hw.NodeRecord
	err          error
	asked, until mono.Time
}

func newLIDDirectory() lidDirectory {
	answers, _ := lru.New[lidQuestion, lidAnswer](maxLIDAnswers) // only a size below one fails
	return lidDirectory{answers, rate.NewLimiter(lidQueryRate, lidQueryBurst)}
}

// A subnetLID is the search for a LID's holder on one subnet.
type subnetLID struct {
	from            hw.Interface
	canAsk          bool
	doubted         mono.Time
	holders, former []Holder
	answer          lidAnswer
}

// Holders returns the ports that have a LID on the subnets of a scope, at most one on each
// unless virtual functions share it. It asks the SA of each subnet for which the cache does not know.
//
// Where no port has it now, it gives those that had it last: by the cache, and by filed,
// which is what files say. With no holder at all, the error is ErrNotFound or this host's trouble.
func (e *Engine) Holders(ctx context.Context, lid hw.LID, scope Scope, filed []hw.GUID) ([]Holder, error) {
	limited, cancel := context.WithTimeout(ctx, lidDeadline)
	defer cancel()
	subnets, refresh, err := e.subnetsFor(ctx, lid, scope)
	if err != nil {
		return nil, err
	}
	var asking sync.WaitGroup
	for i := range subnets {
		if s := &subnets[i]; len(s.holders) == 0 && s.canAsk {
			asking.Go(func() { s.answer = e.queryLID(ctx, lidQuestion{s.from.Port.ID, lid}, s.doubted, refresh) })
		}
	}
	asking.Wait()

	var holders, former []Holder
	var trouble error
	for _, s := range subnets {
		if s.answer.until != 0 {
			view.LeaseIn(ctx).EndBy(s.answer.until)
		}
		if s.answer.GUID != 0 {
			s.holders = append(s.holders, e.holderOn(ctx, hw.NewGID(s.from.Addr.GID.Prefix(), s.answer.GUID), s.answer.NodeRecord, true))
		}
		if holders = append(holders, s.holders...); len(s.holders) > 0 {
			continue
		}
		former = append(former, s.former...)
		for _, port := range filed {
			former = append(former, e.holderOn(ctx, hw.NewGID(s.from.Addr.GID.Prefix(), port), hw.NodeRecord{LID: lid}, false))
		}
		if !s.from.Up() && !s.canAsk && len(subnets) == 1 {
			trouble = ErrLinkDown
		} else if !errors.Is(s.answer.err, hw.ErrNoPath) {
			trouble = cmp.Or(s.answer.err, trouble)
		}
	}
	holders = e.distinctHolders(limited, lid, append(holders, former...), subnets)
	for i := range holders {
		holders[i].Partial = len(subnets) > 1 && trouble != nil && !errors.Is(trouble, hw.ErrNoSAAccess)
	}
	if len(holders) == 0 {
		return nil, cmp.Or(ctx.Err(), trouble, e.Ready(), ErrNotFound)
	}
	return holders, ctx.Err()
}

func (e *Engine) subnetsFor(ctx context.Context, lid hw.LID, scope Scope) (subnets []subnetLID, refresh time.Duration, err error) {
	l := &core.Lookup{Query: core.Query{Scope: scope.toCore()}}
	describe := func(endpoints []*neigh.Endpoint, active bool) (holders []Holder) {
		for _, ep := range endpoints {
			h := Holder{Active: active}
			h.fill(new(l.Describe(ep)))
			holders = append(holders, h)
		}
		return holders
	}
	err = e.repeat(ctx, l, time.Time{}, func() error {
		subnets, refresh = nil, e.cfg.Refresh
		for _, s := range l.Subnets(lid) {
			subnets = append(subnets, subnetLID{
				from: s.Link.Interface, doubted: e.core.Table(s.Link).Doubted,
				canAsk:  e.cfg.Paths != PathsOff && (s.Link.Up() || s.Link.IsBare()),
				holders: describe(s.Holders, true), former: describe(s.Former, false),
			})
		}
		return nil
	})
	return subnets, refresh, err
}

// queryLID takes no answer from before the SM may have restarted.
func (e *Engine) queryLID(ctx context.Context, q lidQuestion, doubted mono.Time, refresh time.Duration) lidAnswer {
	a := lidAnswer{asked: mono.Now()}
	if kept, ok := e.lids.answers.Get(q); ok && a.asked < kept.until && kept.asked >= doubted && !e.hasMoved(kept.NodeRecord) {
		return kept
	}
	if !e.lids.limit.Allow() {
		a.err, a.until = ErrBusy, a.asked
		return a
	}
	patient, cancel := context.WithTimeout(ctx, lidPatience)
	defer cancel()
	if a.NodeRecord, a.err = e.host.QueryLID(patient, q.from, q.lid); a.err != nil {
		refresh = min(refresh, unheldLIDAge)
	}
	if a.err != nil && patient.Err() != nil {
		a.err = hw.ErrSASilent
	}
	if a.until = a.asked.Add(refresh); ctx.Err() == nil {
		e.lids.answers.Add(q, a)
	}
	return a
}

// hasMoved reports whether the cache knows a port by another LID than its NodeRecord's.
func (e *Engine) hasMoved(record hw.NodeRecord) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for ep := range e.core.Cache.Index.OnPort(record.GUID) {
		if ep.LastLID != 0 && ep.LastLID != record.LID {
			return true
		}
	}
	return false
}

// holderOn adds what the cache knows of a port.
func (e *Engine) holderOn(ctx context.Context, gid hw.GID, record hw.NodeRecord, active bool) Holder {
	unheard := Endpoint{GID: gid, Kind: Static, Device: hw.PortID{Number: record.Number}}
	h := Holder{Node: Node{GUID: gid.GUID(), Endpoints: []Endpoint{unheard}}, Active: active, Description: record.Description}
	l := new(core.Lookup)
	_ = e.repeat(ctx, l, time.Time{}, func() error { // a failure leaves it unheard
		if ep := l.Owner(gid.GUID()); ep != nil {
			h.fill(new(l.Describe(ep)))
		}
		return nil
	})
	ep := &h.Endpoints[0]
	ep.LID, ep.Device.Number = record.LID, cmp.Or(ep.Device.Number, record.Number)
	return h
}

// distinctHolders lists each port once, and leaves out a former holder that lives on with another LID.
func (e *Engine) distinctHolders(ctx context.Context, lid hw.LID, all []Holder, subnets []subnetLID) (kept []Holder) {
	var seen []hw.GUID
	for _, h := range all {
		port := h.Endpoints[0].GID.GUID()
		if slices.Contains(seen, port) {
			continue
		}
		if seen = append(seen, port); !h.Active {
			route, err := e.RouteTo(ctx, port, 0)
			at := slices.IndexFunc(subnets, func(s subnetLID) bool { return s.from.Port.ID == route.Port })
			if err == nil && !route.Stale && (at < 0 || route.Path.DLID>>subnets[at].from.Port.LMC != lid>>subnets[at].from.Port.LMC) {
				continue
			}
		}
		kept = append(kept, h)
	}
	return kept
}
