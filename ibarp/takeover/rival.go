package takeover

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A rivalCheck finds out whether another host has one of this host's IPs.
//
// Only an answer to a probe from 0.0.0.0 shows that. A host with proxy_arp answers other requests
// for IPs that it does not have, and a host that claimed the IP a moment ago may be gone. So any
// other claim is only a reason to probe, and to do so carefully.
type rivalCheck struct {
	// rival is the host that last answered a probe, at answeredAt.
	rival      hw.Addr
	answeredAt time.Time
	// claimedAt is when another host last claimed the IP in any way.
	claimedAt time.Time

	// The rest describes the present check. A zero startedAt makes the next call of run start one.
	startedAt time.Time
	probes    int
	probedAt  time.Time
	outcome   outcome
}

type outcome uint8

const (
	pending outcome = iota
	answered
	unanswered
)

// isContested reports whether a rival has lately answered, and no check has missed it since.
func (c *rivalCheck) isContested(now time.Time) bool { return now.Sub(c.answeredAt) < claimMemory }

func (c *rivalCheck) isClaimed(now time.Time) bool { return now.Sub(c.claimedAt) < claimMemory }

// startAfresh makes only the answers to new probes count. An earlier answer still calls for careful probes.
func (c *rivalCheck) startAfresh() {
	c.answeredAt = time.Time{}
	c.restart()
}

// restart drops the present check, so that run starts another.
func (c *rivalCheck) restart() {
	c.startedAt = time.Time{}
	c.probes = 0
	c.outcome = pending
}

// noteAnswer takes an answer to a probe. It reports whether the plan may change.
func (c *rivalCheck) noteAnswer(now time.Time, rival hw.Addr) bool {
	isNews := c.outcome != answered || !c.isContested(now)
	c.rival = rival
	c.answeredAt = now
	c.claimedAt = now
	c.outcome = answered
	return isNews
}

// noteClaim takes any other packet that claims the IP. It reports whether the plan may change.
func (c *rivalCheck) noteClaim(now time.Time) bool {
	c.claimedAt = now
	if c.outcome != unanswered {
		return false
	}
	c.restart()
	return true
}

// run advances the check, and starts another every checkInterval. It reports whether to send a probe now.
func (c *rivalCheck) run(plan *plan) (sendProbe bool) {
	if plan.isDue(c.startedAt.Add(checkInterval)) {
		c.restart()
		c.startedAt = plan.now
	}
	plan.stepAt(c.startedAt.Add(checkInterval))
	if c.outcome != pending {
		return false
	}

	needed, wait := 1, probeWait
	if c.isClaimed(plan.now) {
		needed, wait = carefulProbes, carefulProbeWait
	}
	if c.probes > 0 && !plan.isDue(c.probedAt.Add(wait)) {
		plan.stepAt(c.probedAt.Add(wait))
		return false
	}
	if c.probes < needed {
		c.probes++
		c.probedAt = plan.now
		plan.stepAt(plan.now.Add(wait))
		return true
	}
	c.outcome = unanswered
	c.answeredAt = time.Time{}
	c.claimedAt = time.Time{}
	return false
}
