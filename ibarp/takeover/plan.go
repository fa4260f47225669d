package takeover

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A plan is the result of one step of the planner.
type plan struct {
	// now is the time of the step.
	now time.Time
	// copies holds every copy that should exist.
	copies []hw.Copy
	// These are the packets to send.
	probes, announcements []packet
	// nextStep is when to plan again if nothing happens. It is zero if no timer runs.
	nextStep time.Time
}

// A packet is a probe for an IP, or an announcement of its holder.
type packet struct {
	from   hw.Interface
	ip     netip.Addr
	holder hw.Addr // Only an announcement has this.
}

func (p *plan) probe(from *link, ip netip.Addr) {
	p.probes = append(p.probes, packet{from: from.Interface, ip: ip})
}

func (p *plan) announce(from *link, ip netip.Addr, holder hw.Addr) {
	if from.Up() {
		p.announcements = append(p.announcements, packet{from: from.Interface, ip: ip, holder: holder})
	}
}

// stepAt asks for another step at a time. It ignores a time that has come already.
func (p *plan) stepAt(t time.Time) {
	if p.isDue(t) {
		return
	}
	if p.nextStep.IsZero() || t.Before(p.nextStep) {
		p.nextStep = t
	}
}

// isDue reports whether a time has come.
func (p *plan) isDue(t time.Time) bool { return !p.now.Before(t) }
