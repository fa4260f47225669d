package takeover

import (
	"net/netip"
	"slices"
	"time"
)

// An address is one of the IPs that the administrator has given to an interface.
type address struct {
	prefix netip.Prefix
	home   *link
	// standIn holds the copy. It is nil if there is none.
	standIn *link
	// subnet is where the IP was last served, and so where its peers are.
	subnet *subnet

	// unanswered is set if the kernel ignored ARP for the IP at home. No peer can be using such an IP.
	unanswered bool
	// displaced is set from the first copy until the IP is served at home again.
	displaced bool
	// missing is set while the IP is off its home interface, having left when that had no carrier.
	// systemd-networkd and NetworkManager do this by default, and add the IP again when the carrier returns.
	missing bool
	// leftWithCarrier is set if the IP went missing in the last long outage, or in any since.
	leftWithCarrier bool

	// seeking is set while the IP has a possible stand-in, and waits for the check for a rival.
	seeking bool
	// refusedAt holds the time at which each link's kernel last refused a copy.
	refusedAt map[*link]time.Time

	check     rivalCheck
	announcer announcer
}

func newAddress(home *link) *address {
	return &address{home: home, subnet: home.subnet(), refusedAt: map[*link]time.Time{}}
}

func (a *address) ip() netip.Addr { return a.prefix.Addr() }

func (a *address) isUpAtHome() bool { return a.home.Up() && !a.missing }

// isUnserved reports whether peers may be waiting for an IP that no working interface has.
func (a *address) isUnserved() bool { return a.standIn == nil && !a.isUpAtHome() && !a.unanswered }

// needsCopy reports whether the IP is unserved for a reason that will not pass by itself.
func (a *address) needsCopy() bool { return a.isUnserved() && (a.home.failed || a.displaced) }

// mayReturn reports whether an IP that is not on its home interface is likely to come back with the carrier.
// An IP that leaves a working interface, or one that is set down, was removed by the administrator.
func (a *address) mayReturn() bool {
	lostCarrier := !a.home.Carrier && !a.home.Disabled
	return a.missing || lostCarrier
}

// isGoneForGood reports whether a missing IP has had its chance to come back.
func (a *address) isGoneForGood(now time.Time) bool {
	return a.missing && (a.home.isSettled(now) || a.home.isSwitchedOff(now))
}

// reviewCopy gives up the copy if it is no longer needed, or can no longer work.
func (a *address) reviewCopy(plan *plan) {
	if a.standIn == nil {
		return
	}
	if a.check.isContested(plan.now) {
		// This host's announcements may have drawn the rival's peers away, so send them back.
		plan.announce(a.standIn, a.ip(), a.check.rival)
		a.standIn = nil
		return
	}
	if a.standIn.failed || a.home.isSettled(plan.now) {
		a.standIn = nil
	}
}

// reviewHome notes how the IP fares on its home interface.
func (a *address) reviewHome(now time.Time) {
	if a.standIn == nil && a.isUpAtHome() {
		a.subnet = a.home.subnet()
		// While a copy exists, its route can make the kernel ignore ARP at home. That ends with the copy.
		a.unanswered = !a.displaced && slices.Contains(a.home.Unanswered, a.ip())
		a.displaced = false
	}
	if !a.isUnserved() {
		a.seeking = false
	}

	// NetworkManager removes an IP 6 s after the carrier. An IP that stays for longer is configured to stay.
	longOutage := !a.home.Carrier && now.Sub(a.home.since) >= holdDown
	if longOutage && !a.missing {
		a.leftWithCarrier = false
	}
}

// seekStandIn copies an unserved IP to a link, once no rival has answered there. The link is nil if none can take it.
//
// The check starts as soon as the carrier goes. It thus runs while the port's state is still being read.
func (a *address) seekStandIn(plan *plan, candidate *link) {
	if candidate == nil {
		a.seeking = false
		return
	}
	if !a.seeking {
		a.seeking = true
		a.check.startAfresh()
	}
	a.checkForRival(plan, candidate)
	if a.check.outcome == unanswered && a.needsCopy() {
		a.copyTo(candidate)
	}
}

func (a *address) copyTo(standIn *link) {
	a.standIn = standIn
	a.seeking = false
	a.displaced = true
	a.announcer.mustCallHome = true
}

func (a *address) checkForRival(plan *plan, from *link) {
	sendProbe := a.check.run(plan)
	if sendProbe {
		plan.probe(from, a.ip())
	}
}
