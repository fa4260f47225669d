package history

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// This file says which events an observation makes.

// These are the old and the new value of an event about a port's link.
const (
	stateUp   = "up"
	stateDown = "down"
)

// A comparison holds one observation against what is known.
type comparison struct {
	*known
	timedObservation
	events []api.Event
}

// eventsOf returns the events that an observation makes, and applies them.
func (k *known) eventsOf(o timedObservation) []api.Event {
	c := comparison{known: k, timedObservation: o}
	switch o.What {
	case query.Described:
		c.compareRecord()
	case query.PortsSeen, query.PortsDown, query.PortsUp:
		for _, port := range o.Ports {
			c.compareUnlisted(port)
		}
	case query.Stopped:
		c.comparePools(nil)
		c.add(c.hostEvent(api.HostStopped))
	case query.Silent:
		c.comparePools(nil)
		c.add(c.hostEvent(api.HostSilent))
	case query.Forgotten:
		c.add(c.hostEvent(api.HostForgotten))
	case query.Conflict:
		c.add(c.hostEvent(api.Conflict))
	case query.Takeover:
		c.add(c.hostEvent(api.TakeoverMoved))
	}
	return c.events
}

func (c *comparison) add(e api.Event) {
	e.Time = c.at
	e.Kind = e.Type.Kind(c.IsOwn)
	c.replay(&e)
	c.events = append(c.events, e)
}

func (c *comparison) hostEvent(what api.EventType) api.Event {
	name := c.Name
	if p, isKnown := c.ports[c.Node]; name == "" && isKnown {
		name = p.owner.Value().name
	}
	return api.Event{Type: what, Node: c.Node, Name: name, Detail: c.Detail}
}

// portEvent describes a known port as it is so far.
func (c *comparison) portEvent(what api.EventType, guid hw.GUID) api.Event {
	p := c.ports[guid]
	owner, device := p.owner.Value(), p.device.Value()
	return api.Event{
		Type: what, Node: owner.node, Name: owner.name,
		Device: device.Device, Port: device.Number, GUID: guid, LID: p.lid, Rate: p.rate, Downs: p.downs,
	}
}

func (c *comparison) compareRecord() {
	isNewRun := c.hosts[c.Node].run != c.Run
	if isNewRun {
		started := c.hostEvent(api.HostStarted)
		started.New = strconv.FormatUint(c.Run, 16)
		c.add(started)
	}
	// A port can have several endpoints. One that is active says the most.
	var compared []hw.GUID
	for _, wantsActive := range []bool{true, false} {
		for _, port := range c.Ports {
			if port.IsActive == wantsActive && !port.IsGuests && !slices.Contains(compared, port.GUID) {
				compared = append(compared, port.GUID)
				c.comparePort(port)
			}
		}
	}
	for _, port := range c.Ports {
		c.compareIPs(port, owner{c.Node, c.Name})
	}
	c.comparePools(c.Pools)
	if c.IsOwn {
		c.compareOwnPorts(compared)
	}
}

// compareOwnPorts finds the ports that this host has lost. A peer's record has only one partition, so the engine finds those of peers.
func (c *comparison) compareOwnPorts(present []hw.GUID) {
	for _, port := range c.ownPorts {
		if c.ports[port].isUp && !slices.Contains(present, port) {
			c.add(c.linkEvent(api.PortDown, port, query.ByRemoval))
		}
	}
	c.ownPorts = present
}

// comparePort takes a host's own word on a port.
func (c *comparison) comparePort(port query.ObservedPort) {
	before, isKnown := c.ports[port.GUID]
	now := owner{c.Node, c.Name}
	if !isKnown {
		if len(c.ports) < maxKnown {
			c.addFirstSight(port, now)
		}
		return
	}
	isNewRun := before.run != tagOf(c.Run)
	if before.run == 0 {
		isNewRun = port.Downs < before.downs // The run's start has been rotated out of the history.
	}
	if isNewRun {
		before.downs = 0
		delete(c.early, port.GUID)
	}
	before.run = tagOf(c.Run)
	c.ports[port.GUID] = before
	// A host that has lost its name to a rival, or has just got it back, still has the same port.
	if now.name == "" && now.node == before.owner.Value().node {
		now = before.owner.Value()
	}
	if before.owner.Value() != now || before.device.Value() != port.Device {
		c.addNewOwner(port, now)
	}
	c.compareLink(port, isNewRun)
	if port.IsActive {
		c.compareLID(port)
		c.compareRate(port)
	}
}

func (c *comparison) addFirstSight(port query.ObservedPort, of owner) {
	seen := api.Event{
		Type: api.PortSeen, Node: of.node, Name: of.name, New: stateDown,
		Device: port.Device.Device, Port: port.Device.Number, GUID: port.GUID, LID: port.LID, Rate: port.Rate, Downs: port.Downs,
	}
	// In a quiet cluster, the first that is heard of a host may be that its port has just gone down.
	isAnnouncedDown := c.IsAnnounced && !port.HasLink && port.Downs > 0
	hasJustGoneDown := isAnnouncedDown || c.What == query.PortsDown
	if port.HasLink {
		seen.New = stateUp
	}
	if hasJustGoneDown {
		seen.Type = api.PortDown
		seen.Old = stateUp
		seen.Cause = string(cmp.Or(c.Cause, query.ByItsHost))
	}
	seen.IPs, seen.PKey = c.newIPs(port, of.name)
	c.add(seen)
}

func (c *comparison) addNewOwner(port query.ObservedPort, now owner) {
	seen := c.portEvent(api.PortSeen, port.GUID)
	seen.Old = seen.Name
	if seen.Old != "" && port.LID != 0 && port.LID != seen.LID {
		seen.LID = 0 // Only the earlier host has had that LID.
	}
	seen.Node = now.node
	seen.Name = now.name
	seen.Device = port.Device.Device
	seen.Port = port.Device.Number
	seen.New = stateDown
	if c.ports[port.GUID].isUp {
		seen.New = stateUp
	}
	c.add(seen)
}

// compareLink makes one event of each time that the link went down, however many witnesses that has had.
func (c *comparison) compareLink(port query.ObservedPort, isNewRun bool) {
	unrecorded := c.takeCount(port)
	p := c.ports[port.GUID]
	if unrecorded > 0 || p.isUp && !port.HasLink {
		down := c.linkEvent(api.PortDown, port.GUID, query.ByItsHost)
		if unrecorded > 1 {
			down.Count = unrecorded
		}
		if isNewRun && port.Downs == 0 {
			down.Cause = api.DownAtStart
		}
		hasJustHappened := c.IsAnnounced && unrecorded <= 1
		if p.unsureSince != 0 && !hasJustHappened && !c.IsOwn {
			down.After = time.Unix(int64(p.unsureSince), 0).UTC()
		}
		c.add(down)
	}
	// A host can still have its last reading of a link that the SM has reported as gone. So only an active port is back.
	isBack := port.IsActive || port.HasLink && c.early[port.GUID].pending(c.at) == 0
	if !c.ports[port.GUID].isUp && isBack {
		c.add(c.linkEvent(api.PortUp, port.GUID, query.ByItsHost))
	}
}

// takeCount takes a host's count of a port's downs, and returns how many of them have no event yet.
func (c *comparison) takeCount(port query.ObservedPort) int {
	p := c.ports[port.GUID]
	early, hasEarly := c.early[port.GUID]
	// Half of the counter's range behind is a late packet, and not a great many downs.
	counted := int(int16(port.Downs - p.downs))
	if counted > 0 {
		p.downs = port.Downs
		c.ports[port.GUID] = p
		delete(c.early, port.GUID)
		return counted - early.pending(c.at)
	}
	if hasEarly && port.IsActive && early.deniedAt.IsZero() {
		early.deniedAt = c.at
		c.early[port.GUID] = early
	}
	return 0
}

func (c *comparison) linkEvent(what api.EventType, port hw.GUID, cause query.Cause) api.Event {
	e := c.portEvent(what, port)
	e.Cause = string(cause)
	e.Old, e.New = stateDown, stateUp
	if what == api.PortDown {
		e.Old, e.New = stateUp, stateDown
	}
	return e
}

func (c *comparison) compareLID(port query.ObservedPort) {
	p := c.ports[port.GUID]
	if port.LID != 0 && port.LID != p.lid {
		moved := c.portEvent(api.LIDMoved, port.GUID)
		moved.LID = port.LID
		moved.New = port.LID.String()
		if p.lid != 0 {
			moved.Old = p.lid.String()
		}
		if p.lid != 0 && p.unsureSince != 0 {
			moved.After = time.Unix(int64(p.unsureSince), 0).UTC()
		}
		c.add(moved)
	}
	if c.What == query.Described {
		p = c.ports[port.GUID]
		p.unsureSince = 0
		c.ports[port.GUID] = p
	}
}

func (c *comparison) compareRate(port query.ObservedPort) {
	before := c.ports[port.GUID].rate
	if port.Rate == 0 || port.Rate == before {
		return
	}
	changed := c.portEvent(api.RateChanged, port.GUID)
	changed.Rate = port.Rate
	changed.New = port.Rate.String()
	if before != 0 {
		changed.Old = before.String()
	}
	c.add(changed)
}

// compareUnlisted takes news of a port that does not come from its own host.
func (c *comparison) compareUnlisted(port query.ObservedPort) {
	if port.IsGuests {
		return
	}
	p, isKnown := c.ports[port.GUID]
	if !isKnown && len(c.ports) >= maxKnown {
		return
	}
	if !isKnown {
		port.HasLink = c.What != query.PortsDown
		c.addFirstSight(port, owner{name: cmp.Or(c.Name, c.nameOf(port.GUID, port.IPs))})
		return
	}
	switch {
	case c.What == query.PortsDown && p.isUp:
		c.add(c.linkEvent(api.PortDown, port.GUID, c.Cause))
	case c.What != query.PortsDown && !p.isUp:
		c.add(c.linkEvent(api.PortUp, port.GUID, c.Cause))
	}
	if c.What != query.PortsSeen {
		return
	}
	name := cmp.Or(c.Name, c.nameOf(port.GUID, port.IPs))
	if p.owner.Value().name == "" && name != "" {
		port.Device = p.device.Value()
		c.addNewOwner(port, owner{p.owner.Value().node, name})
	}
	c.compareLID(port)
	c.compareIPs(port, owner{name: name})
}

func (c *comparison) compareIPs(port query.ObservedPort, of owner) {
	ips, pkey := c.newIPs(port, of.name)
	if len(ips) > 0 {
		c.add(api.Event{
			Type: api.IPClaimed, Node: of.node, Name: of.name,
			Device: port.Device.Device, Port: port.Device.Number, GUID: port.GUID, LID: port.LID, IPs: ips, PKey: pkey,
		})
	}
}

// newIPs returns those of an endpoint's IPs that had another holder or none, and their partition.
func (c *comparison) newIPs(port query.ObservedPort, name string) (ips []netip.Addr, pkey hw.PKey) {
	for _, ip := range port.IPs {
		holder, isKnown := c.holders[ipKey{ip.As16(), port.PKey}]
		hasRoom := len(c.holders) < maxKnown
		if isKnown && holder != c.holderHash(port.GUID, name) || !isKnown && hasRoom {
			ips = append(ips, ip)
			pkey = port.PKey
		}
	}
	return ips, pkey
}

func (c *comparison) comparePools(now []string) {
	before := c.hosts[c.Node].poolNames()
	for _, pool := range before {
		if !slices.Contains(now, pool) {
			left := c.hostEvent(api.MemberLeft)
			left.Old = pool
			c.add(left)
		}
	}
	for _, pool := range now {
		if !slices.Contains(before, pool) {
			joined := c.hostEvent(api.MemberJoined)
			joined.New = pool
			c.add(joined)
		}
	}
}
