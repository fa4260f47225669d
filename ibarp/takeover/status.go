package takeover

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Status says where each of a host's IPs is, and where it could go.
type Status struct {
	On bool
	// Excluded names the interfaces on which the policy allows no copy.
	Excluded []string
	// IPs leaves out those that the policy does not let move.
	IPs []IPStatus
}

// A State says what takeover has done with an IP.
type State string

const (
	// Home means that the IP has no copy, and needs none.
	Home State = "home"
	// Moving means that its port has failed, and other hosts are being asked whether they have it.
	Moving State = "moving"
	// Moved means that another interface has a copy.
	Moved State = "moved"
	// Stranded means that its port has failed, and no interface can take it.
	Stranded State = "stranded"
	// Contested means that its port has failed, and another host answers for it.
	Contested State = "contested"
	// Unanswered means that the kernel ignores ARP for it, so that no peer can be using it.
	Unanswered State = "unanswered"
)

// An IPStatus describes one IP that the administrator gave to an interface.
type IPStatus struct {
	IP        netip.Addr
	Interface string
	State     State
	// MovedTo is the interface that has the copy, in the state Moved.
	MovedTo string
	// Rival is the port of the other host, in the state Contested.
	Rival hw.GID
	// StandIns are the interfaces that could take a copy now.
	StandIns []string
	// LeftWithCarrier is set if the IP has been seen to leave its interface when the carrier went.
	LeftWithCarrier bool
}

func (p *planner) status(now time.Time) Status {
	status := Status{On: p.mode != off}
	for _, l := range p.links {
		if !p.policy.mayHoldCopies(l) {
			status.Excluded = append(status.Excluded, l.Name)
		}
	}
	for _, a := range p.addresses {
		if p.policy.mayMove(a.ip()) {
			status.IPs = append(status.IPs, p.statusOf(now, a))
		}
	}
	return status
}

func (p *planner) statusOf(now time.Time, a *address) IPStatus {
	ip := IPStatus{IP: a.ip(), Interface: a.home.Name, State: Home, LeftWithCarrier: a.leftWithCarrier}
	for _, l := range p.standIns(a) {
		ip.StandIns = append(ip.StandIns, l.Name)
	}
	if a.standIn != nil {
		ip.State = Moved
		ip.MovedTo = a.standIn.Name
		return ip
	}
	if p.mode != off {
		ip.State = a.stateWithoutCopy(now)
	}
	if ip.State == Contested {
		ip.Rival = a.check.rival.GID
	}
	return ip
}

func (a *address) stateWithoutCopy(now time.Time) State {
	switch {
	case a.unanswered:
		return Unanswered
	case !a.needsCopy():
		return Home
	case a.check.isContested(now):
		return Contested
	case a.seeking:
		return Moving
	default:
		return Stranded
	}
}
