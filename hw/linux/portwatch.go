package linux

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// portLifetime is how often a port is read without a reason. That finds changes which have
	// no event, such as a new SM that asks nobody to register again.
	portLifetime = 30 * time.Second
	// linkPoll is how often the link of a port is looked at whose interfaces are all down. No event tells of its cable.
	linkPoll = 3 * time.Second
	// portDeadline is how long an adapter may take over a reading. A healthy one needs milliseconds.
	portDeadline = 3 * time.Second
	// minHintedReading is the least time between readings that are made because the SM may have changed.
	minHintedReading = time.Second
)

var errPortHangs = fmt.Errorf("its adapter has not told the port's state within %v", portDeadline)

// A portWatch adds to each interface the state of its port.
//
// It reads ports seldom, and in the background. Each attribute in sysfs costs commands to the
// adapter's firmware, on the queue that also creates applications' queue pairs. And a command
// to an adapter that hangs takes a minute.
type portWatch struct {
	tree tree
	log  *slog.Logger
	// lookAgain is called, from another goroutine, when a reading is ready.
	lookAgain func()

	ports map[hw.GUID]*watchedPort
	// described holds the interfaces as describe last returned them.
	described map[hw.InterfaceID]hw.Interface
}

// portEvents counts, for one port, the events that rtnetlink does not show.
type portEvents struct{ reregistrations, saTroubles uint32 }

// A fingerprint holds the facts about an interface that cost nothing to read, and of which
// one changes whenever its port gets another state or LID.
type fingerprint struct {
	id                hw.InterfaceID
	gid               hw.GID
	carrier, disabled bool
	carrierChanges    uint32
	reregistrations   uint32
}

func (d netdev) fingerprint(reregistrations uint32) fingerprint {
	return fingerprint{
		id:              d.id,
		gid:             d.addr.GID,
		carrier:         d.carrier,
		disabled:        d.disabled,
		carrierChanges:  d.carrierChanges,
		reregistrations: reregistrations,
	}
}

type portReading struct {
	port hw.Port
	err  error
}

// A watchedPort is what is known of the port that has one GUID.
type watchedPort struct {
	// port is the last good reading. It holds for an interface whose fingerprint is in confirmed.
	port      hw.Port
	confirmed []fingerprint
	// err is the error of the last reading that has ended.
	err error

	// These describe the latest reading. It is in progress while result is not nil.
	result    chan portReading
	startedAt time.Time
	// wholeAt is the start of the latest reading that was sure to be a whole one.
	wholeAt time.Time
	// fingerprints and smHints have the values from just before that reading.
	fingerprints []fingerprint
	smHints      uint32

	// retryAfter is how soon to read again after a reading that failed or settled nothing. It is zero otherwise.
	retryAfter time.Duration
	warned     bool
}

// describe returns the interfaces with their ports, and never waits.
//
// A new interface is left out until its port has been read, and complete is then false.
// An interface whose port cannot be read is down, and has an entry in troubles.
func (w *portWatch) describe(
	devs []netdev, events map[hw.PortID]portEvents,
) (found []hw.Interface, troubles map[hw.InterfaceID]error, complete bool) {
	w.updatePorts(devs, events)

	described := make(map[hw.InterfaceID]hw.Interface)
	troubles = make(map[hw.InterfaceID]error)
	for _, dev := range devs {
		iface, ok, trouble := w.describeOne(dev, events)
		if !ok {
			continue
		}
		if trouble != nil {
			troubles[dev.id] = trouble
		}
		described[dev.id] = iface
		found = append(found, iface)
	}
	w.described = described
	return found, troubles, len(found) == len(devs)
}

// describeOne returns false if nothing is known of the interface's port yet.
func (w *portWatch) describeOne(dev netdev, events map[hw.PortID]portEvents) (iface hw.Interface, ok bool, trouble error) {
	p := w.ports[dev.addr.GID.GUID()]
	reregistrations := events[p.port.ID].reregistrations
	if slices.Contains(p.confirmed, dev.fingerprint(reregistrations)) {
		port := p.port
		port.Reregistrations = reregistrations
		return w.tree.interfaceOn(dev, port), true, nil
	}
	if err := p.trouble(); err != nil {
		down := hw.Port{ID: p.port.ID, Virtual: p.port.Virtual, Reregistrations: reregistrations}
		return w.tree.interfaceOn(dev, down), true, err
	}

	// The port may have changed, and is being read. Until then, only a loss of carrier is
	// passed on, so that no event is reported together with an old LID.
	iface, ok = w.described[dev.id]
	iface.Carrier = iface.Carrier && dev.carrier
	return iface, ok, nil
}

// updatePorts follows the ports of these interfaces, and forgets any other.
func (w *portWatch) updatePorts(devs []netdev, events map[hw.PortID]portEvents) {
	devsOnPort := make(map[hw.GUID][]netdev)
	for _, dev := range devs {
		guid := dev.addr.GID.GUID()
		devsOnPort[guid] = append(devsOnPort[guid], dev)
	}
	ports := make(map[hw.GUID]*watchedPort)
	for guid, onPort := range devsOnPort {
		p := w.ports[guid]
		if p == nil {
			p = new(watchedPort)
		}
		ports[guid] = p
		p.collectReading()
		w.warnOfTrouble(p)
		w.readIfDue(p, guid, onPort, events)
	}
	w.ports = ports
}

// warnOfTrouble logs when a port that has been read before can no longer be.
// A port that has never been read makes its interfaces down, and that is logged for each.
func (w *portWatch) warnOfTrouble(p *watchedPort) {
	trouble := p.trouble()
	if trouble != nil && !p.warned && len(p.confirmed) > 0 {
		w.log.Warn("cannot read a port; its last state stands until an event puts it in doubt", "port", p.port.ID, "error", trouble)
	}
	p.warned = trouble != nil
}

// readIfDue starts a reading of the port, if none is in progress and there is a reason for one.
func (w *portWatch) readIfDue(p *watchedPort, guid hw.GUID, devs []netdev, events map[hw.PortID]portEvents) {
	if p.result != nil {
		return
	}
	var fingerprints []fingerprint
	for _, dev := range devs {
		fingerprints = append(fingerprints, dev.fingerprint(events[p.port.ID].reregistrations))
	}
	smHints := countSMHints(p.port.ID, events)

	age := time.Since(p.wholeAt)
	changed := !slices.Equal(fingerprints, p.fingerprints)
	expired := age >= cmp.Or(p.retryAfter, portLifetime)
	hinted := smHints != p.smHints && age >= minHintedReading
	needsWhole := changed || expired || hinted
	hasEvents := slices.ContainsFunc(devs, func(dev netdev) bool { return !dev.disabled })
	linkIsDue := !hasEvents && p.err == nil && time.Since(p.startedAt) >= linkPoll
	if !needsWhole && !linkIsDue {
		return
	}
	if changed {
		p.retryAfter = 0
	}

	result := make(chan portReading, 1)
	p.result = result
	p.startedAt = time.Now()
	p.fingerprints = fingerprints
	p.smHints = smHints
	if needsWhole {
		p.wholeAt = p.startedAt
	}
	reading := portReading{port: p.port}
	// Nobody waits for this goroutine, because a system call that hangs cannot be cancelled.
	go func() {
		if needsWhole || !w.tree.linkIsUnchanged(reading.port) {
			reading.port, reading.err = w.tree.portWithGUID(guid)
		}
		result <- reading
		w.lookAgain()
	}()
}

// countSMHints counts the events that suggest that a port has another SM. It includes the
// reregistrations of every port, because a port with no IP cannot see its own.
func countSMHints(id hw.PortID, events map[hw.PortID]portEvents) uint32 {
	hints := events[id].saTroubles
	for _, other := range events {
		hints += other.reregistrations
	}
	return hints
}

// collectReading takes the result of the reading in progress, if it is ready.
func (p *watchedPort) collectReading() {
	var reading portReading
	select {
	case reading = <-p.result:
	default:
		return
	}
	p.result = nil
	p.err = reading.err
	if p.err == nil {
		p.port = reading.port
		p.confirmed = p.fingerprints
	} else if len(p.confirmed) == 0 {
		p.port = reading.port // A failed reading may still have found the port's name.
	}

	// The port's state can lag behind the carrier for a moment.
	isActive := p.port.State == hw.PortActive && p.port.LID.IsUnicast()
	hasCarrier := slices.ContainsFunc(p.fingerprints, func(f fingerprint) bool { return f.carrier })
	lagging := hasCarrier && !isActive
	if p.err != nil || lagging {
		p.retryAfter = min(max(2*p.retryAfter, settlingPoll), portLifetime)
	} else {
		p.retryAfter = 0
	}
}

// trouble returns why the port cannot be read, or nil.
func (p *watchedPort) trouble() error {
	if p.result != nil && time.Since(p.startedAt) >= portDeadline {
		return errPortHangs
	}
	return p.err
}
