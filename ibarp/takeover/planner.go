package takeover

import (
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

type mode uint8

const (
	// off makes no copies. The planner still learns which links share a subnet.
	off mode = iota
	on
	// stopping is for the server's last step, which leaves the copies to the next server.
	stopping
)

// A planner decides where each IP is served. Its zero value is off, and has no links.
type planner struct {
	mode   mode
	policy Policy

	links     []*link
	addresses []*address
	byKey     map[addressKey]*address
	// pairings is what is known of the ports' subnets, including what earlier servers knew.
	pairings []pairing
}

// An addressKey has the partition, because one IP can belong to a different host in each.
type addressKey struct {
	partition hw.PKey
	ip        netip.Addr
}

func (a *address) key() addressKey { return addressKey{a.home.partition(), a.ip()} }

// findLink returns the first link that matches, or nil.
func (p *planner) findLink(matches func(*link) bool) *link {
	i := slices.IndexFunc(p.links, matches)
	if i < 0 {
		return nil
	}
	return p.links[i]
}

func (p *planner) interfaces() []hw.Interface {
	var interfaces []hw.Interface
	for _, l := range p.links {
		interfaces = append(interfaces, l.Interface)
	}
	return interfaces
}

// setInterfaces takes the host's report of its interfaces.
func (p *planner) setInterfaces(now time.Time, interfaces []hw.Interface) {
	var links []*link
	for _, i := range interfaces {
		l := p.findLink(func(l *link) bool { return l.is(&i) })
		if l == nil {
			l = newLink(now)
		}
		l.update(now, i)
		links = append(links, l)
	}
	for _, l := range p.links {
		if !slices.Contains(links, l) {
			l.markGone()
		}
	}
	p.links = links
	p.updateAddresses()
}

// updateAddresses makes the addresses match the links. It forgets an IP that the
// administrator has removed, and so its copy goes too.
func (p *planner) updateAddresses() {
	oldAddresses, oldByKey := p.addresses, p.byKey
	p.addresses = nil
	p.byKey = map[addressKey]*address{}

	for _, l := range p.links {
		for _, prefix := range l.OwnPrefixes() {
			p.addOwnIP(l, prefix, oldByKey)
		}
	}
	for _, a := range oldAddresses {
		if p.byKey[a.key()] == nil && slices.Contains(p.links, a.home) && a.mayReturn() {
			a.missing = true
			a.leftWithCarrier = true
			p.addAddress(a)
		}
	}
	for _, a := range p.addresses {
		if a.standIn == a.home {
			a.standIn = nil // The administrator has made the copy permanent.
		}
	}
}

// addOwnIP notes an IP that a link has. If several links have it, its home is the first that is up.
func (p *planner) addOwnIP(l *link, prefix netip.Prefix, oldByKey map[addressKey]*address) {
	key := addressKey{l.partition(), prefix.Addr()}
	a, isListed := p.byKey[key]
	if isListed && (a.home.Up() || !l.Up()) {
		return
	}
	if a == nil {
		a = oldByKey[key]
	}
	if a == nil {
		a = newAddress(l)
	}
	a.home = l
	a.prefix = l.withWidestPrefix(prefix)
	a.missing = false
	if !isListed {
		p.addAddress(a)
	}
}

func (p *planner) addAddress(a *address) {
	p.addresses = append(p.addresses, a)
	p.byKey[a.key()] = a
}

// hear takes a packet that a link has received. It reports whether the plan may change.
func (p *planner) hear(now time.Time, heard hearing) bool {
	receiver := p.findLink(func(l *link) bool { return l.ID == heard.on })
	if receiver == nil || !receiver.Up() {
		return false
	}
	sibling := p.findLink(func(l *link) bool { return l.Addr.Same(heard.sender) })
	if sibling != nil {
		return receiver.noteHeard(sibling)
	}

	a := p.byKey[addressKey{receiver.partition(), heard.ip}]
	if a == nil || !receiver.subnet().is(a.subnet) {
		return false
	}
	if heard.answersProbe {
		return a.check.noteAnswer(now, heard.sender)
	}
	return a.check.noteClaim(now)
}

// noteRefusal takes a copy that the kernel would not make, so that the next step tries another link.
func (p *planner) noteRefusal(now time.Time, refused hw.Copy) {
	for _, a := range p.addresses {
		if a.standIn != nil && a.standIn.ID == refused.On && a.prefix == refused.Prefix {
			a.refusedAt[a.standIn] = now
			a.standIn = nil
		}
	}
}

// step decides what should hold now.
func (p *planner) step(now time.Time) *plan {
	plan := &plan{now: now}
	p.forgetMissingAddresses(now)
	if p.mode != off {
		p.adoptCopies()
		p.updatePairings(plan)
	}
	for _, l := range p.links {
		l.scheduleHoldDown(plan)
		if p.mode != off {
			l.failIfLeftBehind(plan, p.links)
		}
	}

	// Copies are given up before any is made, since the choice of a stand-in counts them.
	for _, a := range p.addresses {
		if a.standIn != nil && !p.mayCopy(a, a.standIn) {
			a.standIn = nil
		}
		a.reviewCopy(plan)
		a.reviewHome(now)
	}
	for _, a := range p.addresses {
		if p.mode == on && p.manages(a) && a.isUnserved() {
			a.seekStandIn(plan, p.bestStandIn(plan, a))
		}
		if a.standIn != nil {
			plan.copies = append(plan.copies, hw.Copy{On: a.standIn.ID, Prefix: a.prefix})
		}
		p.planAnnouncements(plan, a)
	}
	return plan
}

// manages reports whether takeover applies to an IP.
func (p *planner) manages(a *address) bool { return p.mode != off && p.policy.mayMove(a.ip()) }

// mayCopy reports whether the administrator allows a copy of an IP on a link.
func (p *planner) mayCopy(a *address, l *link) bool { return p.manages(a) && p.policy.mayHoldCopies(l) }

func (p *planner) forgetMissingAddresses(now time.Time) {
	var kept []*address
	for _, a := range p.addresses {
		if a.isGoneForGood(now) {
			delete(p.byKey, a.key())
		} else {
			kept = append(kept, a)
		}
	}
	p.addresses = kept
}

// adoptCopies takes over the copies that an earlier server has left on each new link.
func (p *planner) adoptCopies() {
	for _, l := range p.links {
		if l.adopted {
			continue
		}
		l.adopted = true
		if l.failed {
			continue
		}
		for _, ip := range l.Copies {
			a := p.byKey[addressKey{l.partition(), ip}]
			if a == nil || a.standIn != nil || a.home == l {
				continue
			}
			a.noteCopyFoundOn(l)
			a.copyTo(l)
		}
	}
}

func (p *planner) planAnnouncements(plan *plan, a *address) {
	switch {
	case p.mode == stopping && a.displaced && a.isUpAtHome():
		// There may be no next server to call the peers home.
		plan.announce(a.home, a.ip(), a.home.Addr)
	case p.manages(a) || a.announcer.mustCallHome:
		a.announce(plan)
	default:
		a.announcer = announcer{}
	}
}
