package inventory

import (
	"iter"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Switch is a switch, or one port of a router. It is never a host, and its name is no host name.
type Switch struct {
	// Name is free text from the switch's description. See [SwitchName].
	Name     string
	GUID     hw.GUID
	LID      hw.LID
	IsRouter bool
}

// A Cable joins two ports. All ports of a switch have the switch's GUID, and differ in their numbers.
type Cable struct {
	GUID, PeerGUID     hw.GUID
	Number, PeerNumber uint8
}

func (c Cable) reversed() Cable {
	return Cable{GUID: c.PeerGUID, Number: c.PeerNumber, PeerGUID: c.GUID, PeerNumber: c.Number}
}

// A wiring is what one dump says besides the ports of hosts, in the order of its lines.
type wiring struct {
	switches []Switch
	cables   []Cable
	adapters []adapterGUID
}

// An adapterGUID is the node GUID or the system image GUID of an adapter, with one of the adapter's ports.
type adapterGUID struct{ guid, port hw.GUID }

// A Topology has the switches, cables and adapters of the dumps. It shows the fabric as it
// was when they were made. It never changes, and its zero value is empty.
type Topology struct {
	switches      map[hw.GUID]Switch
	switchesByLID map[hw.LID][]Switch
	// cables has each cable twice, under the GUID at each end.
	cables map[hw.GUID][]Cable
	// portOfAdapter has zero for a GUID that several hosts have.
	portOfAdapter map[hw.GUID]hw.GUID
}

// Topology returns the switches, cables and adapters. The first call indexes them, since few servers are ever asked.
func (inv *Inventory) Topology() *Topology {
	if inv.topology == nil {
		return new(Topology)
	}
	return inv.topology()
}

// newTopology lets the first dump win where two disagree.
func newTopology(inv *Inventory, dumps []wiring) *Topology {
	t := &Topology{
		switches:      map[hw.GUID]Switch{},
		switchesByLID: map[hw.LID][]Switch{},
		cables:        map[hw.GUID][]Cable{},
		portOfAdapter: map[hw.GUID]hw.GUID{},
	}
	for _, dump := range dumps {
		for _, s := range dump.switches {
			t.addSwitch(s)
		}
		for _, c := range dump.cables {
			t.addCable(c)
		}
		for _, a := range dump.adapters {
			t.addAdapter(inv, a)
		}
	}
	for _, cables := range t.cables {
		slices.SortFunc(cables, func(a, b Cable) int { return int(a.Number) - int(b.Number) })
	}
	return t
}

func (t *Topology) addSwitch(s Switch) {
	if _, known := t.switches[s.GUID]; known {
		return
	}
	t.switches[s.GUID] = s
	if s.LID != 0 && len(t.switchesByLID[s.LID]) < maxRails {
		t.switchesByLID[s.LID] = append(t.switchesByLID[s.LID], s)
	}
}

func (t *Topology) addCable(c Cable) {
	_, nearIsTaken := t.CableAt(c.GUID, c.Number)
	_, farIsTaken := t.CableAt(c.PeerGUID, c.PeerNumber)
	if nearIsTaken || farIsTaken {
		return
	}
	t.cables[c.GUID] = append(t.cables[c.GUID], c)
	t.cables[c.PeerGUID] = append(t.cables[c.PeerGUID], c.reversed())
}

func (t *Topology) addAdapter(inv *Inventory, a adapterGUID) {
	port, known := t.portOfAdapter[a.guid]
	if !known {
		t.portOfAdapter[a.guid] = a.port
	} else if inv.ByPort(port) != inv.ByPort(a.port) {
		t.portOfAdapter[a.guid] = 0
	}
}

// Switch returns the switch or router that has a GUID.
func (t *Topology) Switch(guid hw.GUID) (Switch, bool) {
	s, ok := t.switches[guid]
	return s, ok
}

// SwitchesWith returns the switches and routers that have a LID. Each rail can have one.
// The caller must not change the result.
func (t *Topology) SwitchesWith(lid hw.LID) []Switch { return t.switchesByLID[lid] }

// Cables returns the cables of a switch in the order of its ports, or the one cable of
// an adapter's port. The caller must not change the result.
func (t *Topology) Cables(guid hw.GUID) []Cable { return t.cables[guid] }

// AdapterCables yields each cable from an adapter's port to a switch, in no order.
func (t *Topology) AdapterCables() iter.Seq[Cable] {
	return func(yield func(Cable) bool) {
		for guid, cables := range t.cables {
			_, isSwitch := t.switches[guid]
			_, endsAtSwitch := t.switches[cables[0].PeerGUID]
			if isSwitch || !endsAtSwitch {
				continue
			}
			if wantsMore := yield(cables[0]); !wantsMore {
				return
			}
		}
	}
}

// CableAt returns the cable at one numbered port.
func (t *Topology) CableAt(guid hw.GUID, number uint8) (Cable, bool) {
	for _, c := range t.cables[guid] {
		if c.Number == number {
			return c, true
		}
	}
	return Cable{}, false
}

// PortOfAdapter returns a port of the adapter that has a node GUID or a system image GUID, or zero.
// On some adapters, such as mlx4, those GUIDs are not the GUID of any port.
func (t *Topology) PortOfAdapter(guid hw.GUID) hw.GUID {
	if _, isSwitch := t.switches[guid]; isSwitch {
		return 0 // A switch's aggregation node is an adapter with the switch's system image GUID.
	}
	return t.portOfAdapter[guid]
}
