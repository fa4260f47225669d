package takeover

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

func (p *planner) status(now time.Time) Status {
	status := Status{On: p.mode != off}
	for _, a := range p.addresses {
		ip := IPStatus{IP: a.ip(), Interface: a.home.Name, State: Home}
		for _, l := range p.links {
			if l.canServe(a.home, a.subnet) {
				ip.StandIns = append(ip.StandIns, l.Name)
			}
		}
		switch {
		case a.standIn != nil:
			ip.State, ip.MovedTo = Moved, a.standIn.Name
		case p.mode != off && a.ignored:
			ip.State = Unanswered
		case p.mode == off || !a.wantsStandIn():
		case a.isContested(now):
			ip.State, ip.Rival = Contested, a.rival.GID
		case a.askedSince.IsZero():
			ip.State = Stranded
		default:
			ip.State = Moving
		}
		status.IPs = append(status.IPs, ip)
	}
	return status
}

// A Status says where each of a host's IPs is, and where it could go.
type Status struct {
	On  bool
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
}

// logLine describes the state for the server's log.
func (ip IPStatus) logLine() string {
	subject := fmt.Sprintf("takeover: %v of %s", ip.IP, ip.Interface)
	switch ip.State {
	case Moved:
		return fmt.Sprintf("%s has moved to %s", subject, ip.MovedTo)
	case Stranded:
		return fmt.Sprintf("%s cannot move: no working port that is known to be in its subnet and partition can take it", subject)
	case Contested:
		return fmt.Sprintf("%s stays down: another host answers for it, from %v", subject, ip.Rival)
	case Unanswered:
		return fmt.Sprintf("%s would not move, since the kernel ignores ARP for it", subject)
	default:
		return fmt.Sprintf("%s is %s", subject, ip.State)
	}
}
