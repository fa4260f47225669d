package control

import (
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// takeoverStatus converts takeover's status to the socket's message.
func takeoverStatus(status takeover.Status) *api.Takeover {
	message := &api.Takeover{On: status.On, Excluded: status.Excluded, IPs: []api.OwnIP{}}
	for _, ip := range status.IPs {
		message.IPs = append(message.IPs, api.OwnIP{
			IP:              ip.IP,
			Interface:       ip.Interface,
			State:           api.IPState(ip.State),
			MovedTo:         ip.MovedTo,
			Rival:           ip.Rival,
			StandIns:        ip.StandIns,
			LeftWithCarrier: ip.LeftWithCarrier,
		})
	}
	return message
}
