package takeover

import (
	"time"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func (p *planner) status(now time.Time) *api.Takeover {
	status := &api.Takeover{On: p.mode != off, IPs: []api.OwnIP{}}
	for _, a := range p.addresses {
		ip := api.OwnIP{IP: a.ip(), Interface: a.home.Name, State: api.IPHome}
		for _, l := range p.links {
			if l.canServe(a.home, a.subnet) {
				ip.StandIns = append(ip.StandIns, l.Name)
			}
		}
		switch {
		case a.standIn != nil:
			ip.State, ip.MovedTo = api.IPMoved, a.standIn.Name
		case p.mode != off && a.ignored:
			ip.State = api.IPUnanswered
		case p.mode == off || !a.wantsStandIn():
		case a.isContested(now):
			ip.State, ip.Rival = api.IPContested, a.rival.GID
		case a.askedSince.IsZero():
			ip.State = api.IPStranded
		default:
			ip.State = api.IPMoving
		}
		status.IPs = append(status.IPs, ip)
	}
	return status
}
