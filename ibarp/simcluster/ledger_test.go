package simcluster_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// The times for which an answer may still say what has stopped being true.
const (
	// addressBound is the window, and the time of the check that finds the change.
	addressBound = window + checkTime
	lidBound     = 5 * time.Second
	// nameBound is how long a machine keeps the name of a daemon that has ended.
	nameBound = time.Hour
)

var forever = time.Unix(1<<40, 0)

// A statement is one thing that an answer can say. Each kind uses some of the fields.
type statement struct {
	// target leads to the endpoint at address.
	target  query.Target
	address hw.Addr
	// ip is the endpoint's, or name is its machine's.
	ip   netip.Addr
	name string
	// lid is that of the address's GID.
	lid hw.LID
}

// A ledger has the history of a site's true state. It knows nothing of the engines' caches.
type ledger struct {
	mu sync.Mutex
	// trueUntil says when each statement stopped being true, or will stop.
	trueUntil map[statement]time.Time
	// live has the targets that must be served.
	live map[query.Target]liveTarget
	// known has every target that there has been, in the order in which they came.
	known         []query.Target
	smRestartedAt []time.Time
	// lingerings says when each asker began to serve each pool member that had fallen silent.
	lingerings map[lingeringMember]time.Time
	// listedBy has the machine whose daemon last listed each IP and port.
	listedBy map[query.Target]*machine
	// rivalries has the working claimants of each name and GUID.
	rivalries map[query.Target]rivalry
}

// A rivalry has had the same daemons, told by their starts, since some time.
type rivalry struct {
	starts []time.Time
	since  time.Time
}

type lingeringMember struct {
	asker   *ibarp.Engine
	address hw.Addr
	endedAt time.Time
}

// A liveTarget has had the same working endpoints since some time.
type liveTarget struct {
	addresses []hw.Addr
	since     time.Time
}

func newLedger() *ledger {
	return &ledger{
		trueUntil:  map[statement]time.Time{},
		lingerings: map[lingeringMember]time.Time{},
		listedBy:   map[query.Target]*machine{},
		rivalries:  map[query.Target]rivalry{},
	}
}

func addressOf(i *sim.Interface) hw.Addr {
	state := i.State()
	return hw.Addr{GID: state.Addr.GID, QPN: state.Addr.QPN}
}

func (l *ledger) targets() []query.Target { return slices.Clone(l.known) }

func (l *ledger) noteSMRestart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.smRestartedAt = append(l.smRestartedAt, time.Now())
}

// update must follow every change to the site.
func (l *ledger) update(s *site) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for st, until := range l.trueUntil {
		if until.After(now) {
			l.trueUntil[st] = now
		}
	}
	mustServe := map[query.Target][]hw.Addr{}
	for _, m := range s.machines {
		l.noteInterfaces(m, mustServe)
		l.noteDaemon(s, m, mustServe)
	}
	l.noteUnheardMoves(s)

	before := l.live
	l.live = map[query.Target]liveTarget{}
	for target, addresses := range mustServe {
		l.live[target] = liveTarget{addresses, now}
		if slices.Equal(before[target].addresses, addresses) {
			l.live[target] = before[target]
		}
	}
}

// noteInterfaces notes what holds of a machine whether or not it has a daemon.
func (l *ledger) noteInterfaces(m *machine, mustServe map[query.Target][]hw.Addr) {
	for _, i := range m.ib {
		l.trueUntil[statement{address: hw.Addr{GID: gidOf(i)}, lid: i.State().Port.LID}] = forever
		l.allow(byGUID(gidOf(i).GUID()), m, forever)
		for _, ip := range endpointOf(i, query.Legacy).IPs {
			l.allow(byIP(ip), m, forever)
		}
	}
	for _, i := range m.working() {
		address := addressOf(i)
		l.trueUntil[statement{address: address}] = forever
		for _, ip := range endpointOf(i, query.Legacy).IPs {
			l.trueUntil[statement{address: address, ip: ip}] = forever
			mustServe[byIP(ip)] = []hw.Addr{address}
		}
	}
}

// addressesOf returns the port and the IPs of some interfaces.
func addressesOf(interfaces []*sim.Interface) []query.Target {
	var targets []query.Target
	for _, i := range interfaces {
		targets = append(targets, byGUID(gidOf(i).GUID()))
		for _, ip := range endpointOf(i, query.Legacy).IPs {
			targets = append(targets, byIP(ip))
		}
	}
	return targets
}

// noteUnheardMoves covers a port or an IP that has left a machine with no daemon, and works nowhere. No asker
// can tell that from a pulled cable. So it may still lead to that machine's other port, for as long as its name does.
func (l *ledger) noteUnheardMoves(s *site) {
	var working []query.Target
	for _, m := range s.machines {
		working = append(working, addressesOf(m.working())...)
		if m.engine == nil || len(m.working()) == 0 {
			continue
		}
		for _, target := range addressesOf(m.ib) {
			l.listedBy[target] = m
		}
	}
	for target, m := range l.listedBy {
		if m.engine != nil || slices.Contains(working, target) {
			continue
		}
		for _, endedAt := range m.ranAs {
			l.allow(target, m, endedAt.Add(nameBound))
		}
	}
}

// rivalsChangedAt returns when a claimant of a name or a GUID last came or went.
func (l *ledger) rivalsChangedAt(s *site, identity query.Target) time.Time {
	var starts []time.Time
	for _, m := range s.machines {
		if m.claims(identity) {
			starts = append(starts, m.started)
		}
	}
	if !slices.Equal(starts, l.rivalries[identity].starts) {
		l.rivalries[identity] = rivalry{starts, time.Now()}
	}
	return l.rivalries[identity].since
}

func (m *machine) claims(identity query.Target) bool {
	return m.engine != nil && len(m.working()) > 0 && slices.Contains(m.identities(), identity)
}

// noteDaemon notes the names, GUIDs and pools that lead to a machine.
func (l *ledger) noteDaemon(s *site, m *machine, mustServe map[query.Target][]hw.Addr) {
	for identity, endedAt := range m.ranAs {
		until := endedAt.Add(nameBound)
		l.allowName(identity.Name, m, until)
		if s.ownerOf(identity) == nil {
			l.allow(identity, m, until)
		}
	}
	if m.engine == nil {
		return
	}
	l.allowName(m.hostname, m, forever)
	targets := m.identities()
	if m.publishes {
		targets = append(targets, kv.Target)
	}
	for _, target := range targets {
		owner := s.ownerOf(target)
		// Hosts cannot tell which of two claims is older if they began together.
		isJunior := owner != nil && m.started.Sub(owner.started) >= time.Second
		changedAt := l.rivalsChangedAt(s, target)
		if isJunior {
			l.allow(target, m, changedAt) // It may be served until the older claim has been heard.
			continue
		}
		l.allow(target, m, forever)
		for _, i := range m.working() {
			mustServe[target] = append(mustServe[target], addressOf(i))
		}
	}
}

// ownerOf returns the working machine whose daemon has had a name or a GUID the longest, or nil.
func (s *site) ownerOf(identity query.Target) (owner *machine) {
	for _, m := range s.machines {
		if m.claims(identity) && (owner == nil || m.started.Before(owner.started)) {
			owner = m
		}
	}
	return owner
}

// allow lets a target lead to a machine's working endpoints.
func (l *ledger) allow(target query.Target, m *machine, until time.Time) {
	if !slices.Contains(l.known, target) {
		l.known = append(l.known, target)
	}
	for _, i := range m.working() {
		l.extend(statement{target: target, address: addressOf(i)}, until)
		l.extend(statement{target: target, address: hw.Addr{GID: gidOf(i)}}, until)
	}
}

func (l *ledger) allowName(name string, m *machine, until time.Time) {
	for _, i := range m.working() {
		l.extend(statement{name: name, address: addressOf(i)}, until)
	}
}

func (l *ledger) extend(st statement, until time.Time) {
	if until.After(l.trueUntil[st]) {
		l.trueUntil[st] = until
	}
}

// wasTrue reports whether a statement may be made in a lookup that began at some time.
func (l *ledger) wasTrue(st statement, bound time.Duration, began time.Time) bool {
	until, ok := l.trueUntil[st]
	// While no check can tell, an answer is as old as the cache allows.
	if l.isRejoining(began) {
		bound = max(bound, expiry)
	}
	return ok && began.Before(l.noticedBy(until, bound))
}

func (l *ledger) isRejoining(at time.Time) bool {
	return slices.ContainsFunc(l.smRestartedAt, func(restartedAt time.Time) bool {
		return at.After(restartedAt.Add(-deadline)) && at.Before(restartedAt.Add(rejoining))
	})
}

// noticedBy returns when a change must have been noticed. After an SM restart, silence proves nothing for a while.
func (l *ledger) noticedBy(changedAt time.Time, bound time.Duration) time.Time {
	for _, restartedAt := range l.smRestartedAt {
		excusedUntil := restartedAt.Add(rejoining)
		if restartedAt.Before(changedAt.Add(bound)) && excusedUntil.After(changedAt) {
			changedAt = excusedUntil
		}
	}
	return changedAt.Add(bound)
}

// A result is what one lookup gave.
type result struct {
	query.Answer
	err    error
	asker  *ibarp.Engine
	target query.Target
	began  time.Time
}

// judge says what is wrong with a result, if anything.
func (l *ledger) judge(r result) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if took := time.Since(r.began); took > deadline {
		return fmt.Errorf("it took %v", took)
	}
	isDenied := r.err != nil || len(r.Endpoints) == 0
	switch {
	case isDenied && l.mustBeServed(r):
		return fmt.Errorf("it was denied after %v of life: %w", r.began.Sub(l.live[r.target].since), r.err)
	case isDenied:
		return nil
	}
	var wrong []error
	for _, e := range r.Endpoints {
		wrong = append(wrong, l.judgeEndpoint(r, e))
	}
	for _, route := range r.Routes() {
		lid := statement{address: hw.Addr{GID: route.Path.DGID}, lid: route.Path.DLID}
		if !route.Stale && !l.wasTrue(lid, lidBound, r.began) {
			wrong = append(wrong, fmt.Errorf("the path to %v has the wrong LID %v", lid.address.GID, lid.lid))
		}
	}
	return errors.Join(wrong...)
}

func (l *ledger) mustBeServed(r result) bool {
	live, isLive := l.live[r.target]
	age := r.began.Sub(live.since)
	// After an SM restart, a host that has changed may get "try again" until its old self is known to be gone.
	if errors.Is(r.err, query.ErrRejoining) && l.isRejoining(r.began) {
		return isLive && age > expiry
	}
	return isLive && age > longestDenial
}

func (l *ledger) judgeEndpoint(r result, e query.Endpoint) error {
	address := hw.Addr{GID: e.GID, QPN: e.QPN}
	leadsThere := l.wasTrue(statement{target: r.target, address: address}, addressBound, r.began)
	// Within the bound, an answer can join a port that the target has just lost with the QPN that the port has just got.
	leadsToPort := l.wasTrue(statement{target: r.target, address: hw.Addr{GID: e.GID}}, addressBound, r.began)
	isWorking := l.trueUntil[statement{address: address}].After(r.began)
	leadsThere = leadsThere || leadsToPort && isWorking
	hasName := r.Name == "" || l.wasTrue(statement{name: r.Name, address: address}, addressBound, r.began)
	// A silent engine may only be stalled, so the LID that it last gave lingers.
	hasLID := e.LID == 0 || l.wasTrue(statement{address: hw.Addr{GID: e.GID}, lid: e.LID}, addressBound+lingering, r.began)
	switch {
	case !leadsThere && !l.mayLinger(r, address):
		return fmt.Errorf("this endpoint is dead, or another machine's:\n%s", describe(e))
	case !hasName:
		return fmt.Errorf("this endpoint is not %s's:\n%s", r.Name, describe(e))
	case !hasLID:
		return fmt.Errorf("this endpoint has the wrong LID:\n%s", describe(e))
	}
	for _, ip := range e.IPs {
		if !l.wasTrue(statement{address: address, ip: ip}, addressBound, r.began) {
			return fmt.Errorf("this endpoint does not have %v:\n%s", ip, describe(e))
		}
	}
	return nil
}

// mayLinger reports whether a pool may still give a member whose daemon has ended. No asker can tell that
// from a stall at first. So it may give the member for a short time, if the pool has no other.
func (l *ledger) mayLinger(r result, address hw.Addr) bool {
	membership := statement{target: r.target, address: address}
	if r.target.Pool == "" || l.mustBeServed(r) || !l.wasTrue(membership, nameBound, r.began) {
		return false
	}
	member := lingeringMember{r.asker, address, l.trueUntil[membership]}
	if l.lingerings[member].IsZero() {
		l.lingerings[member] = r.began
	}
	return r.began.Before(l.noticedBy(l.lingerings[member], lingering+checkTime))
}
