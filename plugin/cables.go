package plugin

import (
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// addCablesOfSwitch adds a record for each port of a switch that has a cable in the inventory.
func (r *resolution) addCablesOfSwitch(self record.Port, e query.Endpoint) {
	files := r.resolver.Files()
	for _, cable := range files.Topology().Cables(e.Port()) {
		e.Device.Number = cable.Number
		r.addPort(withPeer(self, cable, files), e)
	}
}

// withCable adds the other end of an adapter port's cable to its record, if the inventory has that cable.
func (r *resolution) withCable(port record.Port, e query.Endpoint) record.Port {
	files := r.resolver.Files()
	cables := files.Topology().Cables(e.Port())
	if len(cables) != 1 {
		return port
	}
	return withPeer(port, cables[0], files)
}

func withPeer(port record.Port, cable inventory.Cable, files *inventory.Inventory) record.Port {
	port.Peer = cable.PeerGUID
	port.PeerNumber = cable.PeerNumber
	if peer, isSwitch := files.Topology().Switch(cable.PeerGUID); isSwitch {
		port.PeerNode = peer.Name
	} else if host := files.ByPort(cable.PeerGUID); host != nil {
		port.PeerNode = host.Name
	}
	return port
}
