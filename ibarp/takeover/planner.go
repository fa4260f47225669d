package takeover

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

type mode uint8

const (
	// off still learns which links share a subnet.
	off mode = iota
	on
	// leaving is the last step of a process. It leaves the copies to its successor.
	leaving
)

// A planner decides where each IP is served. Its zero value is off, and has no links.
type planner struct {
	mode      mode
	links     []*link
	addresses []*address
	byKey     map[key]*address
}

// One IP can be a different host's in each partition.
type key struct {
	partition hw.PKey
	ip        netip.Addr
}

// A plan is what should hold now.
type plan struct {
	copies                []hw.Copy
	probes, announcements []notice
	// due is when to plan again if nothing happens, or zero.
	due time.Time
}

// A notice is a packet about an IP.
type notice struct {
	from   hw.Interface
	ip     netip.Addr
	holder hw.Addr
}

func (p *plan) announce(from *link, ip netip.Addr, holder hw.Addr) {
	if from.Up() {
		p.announcements = append(p.announcements, notice{from.Interface, ip, holder})
	}
}

func (p *plan) wakeAt(t time.Time) {
	if p.due.IsZero() || t.Before(p.due) {
		p.due = t
	}
}

// reached reports whether t has come, and otherwise asks for a step then.
func (p *plan) reached(now, t time.Time) bool {
	if now.Before(t) {
		p.wakeAt(t)
	}
	return !now.Before(t)
}

func (p *planner) setMode(m mode) {
	for _, a := range p.addresses {
		if p.mode == off && m == on {
			a.herald.cue = cue{}
		}
	}
	p.mode = m
}

func (p *planner) find(match func(*link) bool) *link {
	if i := slices.IndexFunc(p.links, match); i >= 0 {
		return p.links[i]
	}
	return nil
}

func (p *planner) setInterfaces(now time.Time, interfaces []hw.Interface) {
	var links []*link
	for _, i := range interfaces {
		l := p.find(func(l *link) bool {
			return l.ID == i.ID && l.Addr.GID == i.Addr.GID && l.partition() == i.PKey.Partition()
		})
		if l == nil {
			l = &link{since: now, subnet: new(subnet)}
		}
		l.update(now, i)
		links = append(links, l)
	}
	for _, l := range p.links {
		if !slices.Contains(links, l) {
			l.Carrier, l.failed = false, true
		}
	}
	p.links = links
	p.gatherAddresses()
}

// gatherAddresses forgets an IP that the administrator has taken away, and its copy with it.
func (p *planner) gatherAddresses() {
	before := p.byKey
	p.addresses, p.byKey = nil, map[key]*address{}
	for _, l := range p.links {
		for _, prefix := range l.own() {
			k := key{l.partition(), prefix.Addr()}
			a := p.byKey[k]
			if a == nil {
				a = cmp.Or(before[k], &address{subnet: l.subnet, refusals: map[*link]time.Time{}})
				p.addresses, p.byKey[k] = append(p.addresses, a), a
			} else if a.home.Up() || !l.Up() {
				continue
			}
			a.home, a.prefix = l, prefix
		}
	}
	for _, a := range p.addresses {
		if a.standIn == a.home {
			a.standIn = nil // the administrator has made the copy permanent
		}
	}
}

// hear takes a packet's sender, and the IP that it claims, if any. It reports whether that is news.
func (p *planner) hear(now time.Time, by hw.InterfaceID, sender hw.Addr, ip netip.Addr) bool {
	l := p.find(func(l *link) bool { return l.ID == by })
	if l == nil || !l.Up() {
		return false
	}
	if own := p.find(func(l *link) bool { return l.Addr.Same(sender) }); own != nil {
		isNews := own.Up() && own.partition() == l.partition() && !own.subnet.is(l.subnet)
		if isNews {
			own.subnet.join(l.subnet)
		}
		return isNews
	}
	a := p.byKey[key{l.partition(), ip}]
	if a == nil || !l.subnet.is(a.subnet) {
		return false
	}
	isNews := !a.isContested(now)
	a.rival, a.rivalAt = sender, now
	return isNews
}

func (p *planner) sawManager(from hw.PortID, manager hw.GUID) {
	for _, l := range p.links {
		if l.Up() && l.Port.ID == from {
			l.sawManager(manager)
		}
	}
}

// refused has another survivor tried for a copy that the kernel would not make.
func (p *planner) refused(now time.Time, cp hw.Copy) {
	for _, a := range p.addresses {
		if a.standIn != nil && a.standIn.ID == cp.On && a.prefix == cp.Prefix {
			a.refusals[a.standIn], a.standIn = now, nil
		}
	}
}

func (p *planner) step(now time.Time) (plan plan) {
	for _, l := range p.links {
		if p.mode != off {
			p.adopt(l)
			l.judge(now, p.links, &plan)
		}
	}
	for _, a := range p.addresses {
		if p.mode == off {
			a.standIn = nil
		}
		a.release(now, &plan)
	}
	for _, a := range p.addresses {
		if p.mode == on && a.isUnserved() {
			a.move(now, p.survivor(now, a, &plan), &plan)
		}
		if a.standIn != nil {
			plan.copies = append(plan.copies, hw.Copy{On: a.standIn.ID, Prefix: a.prefix})
		}
		switch {
		case p.mode == leaving && a.displaced && a.home.Up():
			plan.announce(a.home, a.ip(), a.home.Addr) // there may be no successor to do so
		case p.mode != off || a.herald.owes:
			a.announce(now, &plan)
		}
	}
	return plan
}

// adopt takes over an earlier process's copies. It knew the link to be in their subnet.
func (p *planner) adopt(l *link) {
	if l.adopted {
		return
	}
	l.adopted = true
	for _, ip := range l.Copies {
		if a := p.byKey[key{l.partition(), ip}]; a != nil && a.standIn == nil && a.home != l && !l.failed {
			if !a.home.Up() {
				a.subnet.join(l.subnet)
			}
			a.standIn, a.subnet, a.displaced, a.herald.owes = l, l.subnet, true, true
		}
	}
}

// survivor returns the best link for an address's copy, or nil. A listener that is bound
// to the IP follows it only within an adapter, so that counts for most.
func (p *planner) survivor(now time.Time, a *address, plan *plan) *link {
	var best *link
	var bestRank []int
	for _, l := range p.links {
		if !l.canServe(a.home, a.subnet) || !plan.reached(now, a.refusals[l].Add(beat)) {
			continue
		}
		rank := []int{count(l.Port.ID.Device != a.home.Port.ID.Device), count(!l.isSettled(now)), p.load(l)}
		if best == nil || slices.Compare(rank, bestRank) < 0 {
			best, bestRank = l, rank
		}
	}
	return best
}

// load is the number of copies on a link's port.
func (p *planner) load(l *link) (copies int) {
	for _, a := range p.addresses {
		copies += count(a.standIn != nil && a.standIn.Port.ID == l.Port.ID)
	}
	return copies
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
