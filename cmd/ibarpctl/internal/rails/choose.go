package rails

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/hw"
)

// A Member is one host of a job.
type Member struct {
	Name  string
	Ports Ports
}

func (m Member) isLegacy() bool { return len(m.Ports.IDs()) == 0 }

// A Choice says which of our ports a job should use.
type Choice struct {
	Kept    []hw.PortID
	LeftOut []Omission
	// Warnings say where the choice may not suit every host.
	Warnings []string
}

// An Omission is a port that a job should not use.
type Omission struct {
	Port   hw.PortID
	Reason string
}

// Choose picks those of our ports that work on every host of a job, and of those the fastest.
// The function whyExcluded says why the site forbids a port, and returns "" for any other.
//
// NCCL pairs the same adapter of each host, and can hang if the hosts' lists differ. So
// every rule looks at all hosts alike, and each host of a job makes the same choice.
func Choose(ours Ports, members []Member, whyExcluded func(hw.PortID) string) Choice {
	c := &chooser{members: members, kept: ours, byName: namesAgree(ours, members)}
	c.leaveOut(func(own *Port) string { return whyExcluded(own.ID) })
	c.leaveOut(c.whyUnusable)
	c.keepFastest()
	if !c.byName {
		c.keepEqualNumbers()
	}
	c.warnOfLegacyHosts()
	c.choice.Kept = c.kept.IDs()
	return c.choice
}

type chooser struct {
	members []Member
	// byName is set if a port's name stands for the same adapter on every host.
	byName bool
	kept   Ports
	choice Choice
}

// namesAgree reports whether some host has every name of a port that any host has. The
// other hosts then only lack some ports. Otherwise the hosts are of different models.
func namesAgree(ours Ports, members []Member) bool {
	hosts := []Ports{ours}
	for _, m := range members {
		hosts = append(hosts, m.Ports)
	}
	allNames := map[hw.PortID]bool{}
	most := 0
	for _, ports := range hosts {
		ids := ports.IDs()
		most = max(most, len(ids))
		for _, id := range ids {
			allNames[id] = true
		}
	}
	return most == len(allNames)
}

// leaveOut drops each port for which a rule gives a reason.
func (c *chooser) leaveOut(rule func(own *Port) string) {
	var kept Ports
	for _, own := range c.kept {
		reason := rule(own)
		if reason == "" {
			kept = append(kept, own)
		} else {
			c.choice.LeftOut = append(c.choice.LeftOut, Omission{Port: own.ID, Reason: reason})
		}
	}
	c.kept = kept
}

// An obstacle keeps one of our ports from being used with a host. It is a sentence that ends before the host's name.
type obstacle string

const (
	portIsDead      obstacle = "it is dead or out of reach on"
	portIsMissing   obstacle = "it is missing on"
	portIsElsewhere obstacle = "it is on another subnet on"
	hostIsUnreached obstacle = "it is not known to reach"
)

func (c *chooser) whyUnusable(own *Port) string {
	if !own.Live {
		return "it is down"
	}
	var reasons []string
	for _, o := range []obstacle{portIsDead, portIsMissing, portIsElsewhere, hostIsUnreached} {
		hosts := c.hostsWhere(func(m Member) bool { return c.obstacleOn(m, own) == o })
		if hosts != "" {
			reasons = append(reasons, string(o)+" "+hosts)
		}
	}
	return strings.Join(reasons, "; ")
}

// obstacleOn returns "" if one of our live ports can be used with a host.
func (c *chooser) obstacleOn(m Member, own *Port) obstacle {
	if !c.byName || m.isLegacy() {
		if len(m.Ports.in(own.Subnet)) == 0 {
			return hostIsUnreached
		}
		return ""
	}
	namesake := m.Ports.named(own.ID)
	switch {
	case namesake == nil:
		return portIsMissing
	case !namesake.Live:
		return portIsDead
	case namesake.Subnet == 0:
		return hostIsUnreached
	case namesake.Subnet != own.Subnet:
		return portIsElsewhere
	}
	return ""
}

// hostsWhere returns the hosts for which a test holds, as one list.
func (c *chooser) hostsWhere(holds func(Member) bool) string {
	var names []string
	for _, m := range c.members {
		if holds(m) {
			names = append(names, m.Name)
		}
	}
	return hostlist.Fold(names)
}

// rateOn returns the rate of the port that one of our usable ports would use on a host. Zero is unknown.
func (c *chooser) rateOn(m Member, own *Port) hw.Rate {
	if !c.byName || m.isLegacy() {
		return m.Ports.in(own.Subnet).fastest()
	}
	return m.Ports.named(own.ID).Rate
}

// ratesOf returns the lowest and the highest rate that a port has on any host.
func (c *chooser) ratesOf(own *Port) (lowest, highest hw.Rate) {
	lowest, highest = own.Rate, own.Rate
	for _, m := range c.members {
		if rate := c.rateOn(m, own); rate != 0 {
			lowest = min(lowest, rate)
			highest = max(highest, rate)
		}
	}
	return lowest, highest
}

// keepFastest drops the slower rails. A job spreads its traffic evenly, so one slow rail slows all of it.
func (c *chooser) keepFastest() {
	// A rail is as fast as its slowest host.
	var best hw.Rate
	for _, own := range c.kept {
		lowest, _ := c.ratesOf(own)
		best = max(best, lowest)
	}
	c.leaveOut(func(own *Port) string {
		lowest, _ := c.ratesOf(own)
		return c.whySlow(own, lowest, best)
	})

	// One slow host can make all rails tie. A storage rail must not come back for that.
	best = 0
	for _, own := range c.kept {
		_, highest := c.ratesOf(own)
		best = max(best, highest)
	}
	c.leaveOut(func(own *Port) string {
		_, highest := c.ratesOf(own)
		return c.whySlow(own, highest, best)
	})
}

func (c *chooser) whySlow(own *Port, rate, best hw.Rate) string {
	if rate >= best {
		return ""
	}
	where := ""
	if rate != own.Rate {
		where = " on " + c.hostsWhere(func(m Member) bool { return c.rateOn(m, own) == rate })
	}
	return fmt.Sprintf("it runs at %v Gb/s%s, and other ports at %v", rate, where, best)
}

// keepEqualNumbers is for hosts of different models, whose lists cannot be the same. In each
// subnet it keeps as many ports as the host with the fewest has, so that the lists match.
func (c *chooser) keepEqualNumbers() {
	countOn := func(m Member, subnet Subnet) int {
		ports := m.Ports.in(subnet)
		return len(ports.filter(func(p *Port) bool { return p.Rate == ports.fastest() }))
	}
	taken := map[Subnet]int{}
	c.leaveOut(func(own *Port) string {
		// A legacy host shows only the ports that have an IP, so its count says nothing.
		full := c.hostsWhere(func(m Member) bool { return !m.isLegacy() && countOn(m, own.Subnet) <= taken[own.Subnet] })
		if full != "" {
			return "no port in its subnet is left for it on " + full
		}
		taken[own.Subnet]++
		return ""
	})
	c.choice.Warnings = append(c.choice.Warnings,
		"the hosts have different names for their ports, so this list is for this host alone: run env on each host")
}

// warnOfLegacyHosts names the legacy hosts that have lost a port which may still be in the list.
func (c *chooser) warnOfLegacyHosts() {
	hosts := c.hostsWhere(func(m Member) bool {
		hasDeadPort := slices.ContainsFunc(m.Ports, func(p *Port) bool { return !p.Live })
		isShort := slices.ContainsFunc(c.kept, func(own *Port) bool {
			return len(m.Ports.in(own.Subnet)) < len(c.kept.in(own.Subnet))
		})
		return m.isLegacy() && hasDeadPort && isShort
	})
	if hosts != "" {
		c.choice.Warnings = append(c.choice.Warnings,
			"a port is dead on "+hosts+", and may be in this list: a host without ibarp does not tell its ports' names")
	}
}
