package self

import "github.com/ibarp/coredns-ibarp/hw"

// A cable is what this run of the engine has seen of one port's link.
type cable struct {
	// last is the port's last reading.
	last hw.Port
	// seenDowns counts the readings that have found the link newly down. countedDowns
	// adds up the adapter's own count, which also shows a flap between two readings.
	seenDowns, countedDowns uint16
	// lastLID is the LID that the port had when it was last active.
	lastLID hw.LID
}

// downs takes the larger count, since an adapter's counter can be missing, be full or be reset.
func (c *cable) downs() uint16 { return max(c.seenDowns, c.countedDowns) }

func (c *cable) follow(port hw.Port) {
	if c.last.HasLink() && !port.HasLink() {
		c.seenDowns++
	}
	bothAreRead := c.last.State != 0 && port.State != 0
	if bothAreRead && port.LinkDowns > c.last.LinkDowns {
		c.countedDowns += port.LinkDowns - c.last.LinkDowns
	}
	if port.State == hw.PortActive && port.LID.IsUnicast() {
		c.lastLID = port.LID
	}
	c.last = port
}

// followCables gives each link the cable of its port, and brings that up to date.
func (n *Node) followCables() {
	if n.cables == nil {
		n.cables = map[hw.GUID]*cable{}
	}
	followed := map[*cable]bool{}
	for _, l := range n.Links {
		if n.cables[l.PortGUID()] == nil {
			n.cables[l.PortGUID()] = new(cable)
		}
		l.cable = n.cables[l.PortGUID()]
		if !followed[l.cable] {
			followed[l.cable] = true
			l.cable.follow(l.Port)
		}
	}
}
