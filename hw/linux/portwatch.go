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
	// portLifetime finds what has no event, such as a new SM that asks nobody to register again.
	portLifetime = 30 * time.Second
	// portDeadline is how long an adapter may take over a reading. A healthy one needs milliseconds.
	portDeadline = 3 * time.Second
	// portRest is the least time between the readings that hints of another SM call for.
	portRest = time.Second
)

var errPortHangs = fmt.Errorf("its adapter has not told the port's state within %v", portDeadline)

// A portWatch joins interfaces with their ports, which it reads seldom and in the
// background. Each attribute costs commands to the adapter's firmware, on the queue that
// makes applications' queue pairs, and a command to an adapter that hangs takes a minute.
type portWatch struct {
	tree tree
	log  *slog.Logger
	// lookAgain is called, from another goroutine, when a reading is ready.
	lookAgain func()

	ports     map[hw.GUID]*watchedPort
	described map[hw.InterfaceID]hw.Interface
}

// portEvents counts, for one port, the events that rtnetlink does not show.
type portEvents struct{ reregistrations, saTroubles uint32 }

// A sign is all that changes about an interface when its port gets another state or LID.
type sign struct {
	id                hw.InterfaceID
	gid               hw.GID
	carrier, disabled bool
	carrierChanges    uint32
	reregistrations   uint32
}

type portReading struct {
	port hw.Port
	err  error
}

// A watchedPort is the port with one GUID.
type watchedPort struct {
	port hw.Port
	err  error // of the latest reading
	// confirmed has the signs that were seen before port was read.
	confirmed []sign

	// The rest is about the latest reading, which is in progress while result is not nil.
	result chan portReading
	began  time.Time
	signs  []sign
	hints  uint32 // counts the reasons to expect another SM
	// retry is how soon to read again after one that settled nothing.
	retry  time.Duration
	warned bool
}

// describe never waits. An interface whose port may have changed stays as it was, but for
// a loss of carrier, until the port has been read; a new one is left out, and whole is then
// false. If that reading fails or hangs, the interface is down, and has an entry in troubles.
func (w *portWatch) describe(devs []netdev, events map[hw.PortID]portEvents) (found []hw.Interface, troubles map[hw.InterfaceID]error, whole bool) {
	onPort := make(map[hw.GUID][]netdev)
	for _, dev := range devs {
		onPort[dev.addr.GID.GUID()] = append(onPort[dev.addr.GID.GUID()], dev)
	}
	ports := make(map[hw.GUID]*watchedPort)
	for guid, devs := range onPort {
		if ports[guid] = w.ports[guid]; ports[guid] == nil {
			ports[guid] = new(watchedPort)
		}
		w.follow(ports[guid], guid, devs, events)
	}

	described := make(map[hw.InterfaceID]hw.Interface)
	troubles, whole = make(map[hw.InterfaceID]error), true
	for _, dev := range devs {
		p := ports[dev.addr.GID.GUID()]
		reregistrations := events[p.port.ID].reregistrations
		iface, known := w.described[dev.id]
		switch {
		case slices.Contains(p.confirmed, dev.sign(reregistrations)):
			iface = w.tree.interfaceOn(dev, p.port)
		case p.trouble() != nil:
			iface, troubles[dev.id] = w.tree.interfaceOn(dev, hw.Port{ID: p.port.ID, Virtual: p.port.Virtual}), p.trouble()
		case known:
			iface.Carrier, reregistrations = iface.Carrier && dev.carrier, iface.Port.Reregistrations
		default:
			whole = false
			continue
		}
		iface.Port.Reregistrations = reregistrations
		described[dev.id], found = iface, append(found, iface)
	}
	w.ports, w.described = ports, described
	return found, troubles, whole
}

// follow takes a port's reading if it is ready, and starts another if one is called for.
func (w *portWatch) follow(p *watchedPort, guid hw.GUID, devs []netdev, events map[hw.PortID]portEvents) {
	select {
	case reading := <-p.result:
		p.take(reading)
	default:
	}
	// An interface that is not confirmed is down, and has its own line in the log.
	if p.trouble() != nil && !p.warned && len(p.confirmed) > 0 {
		w.log.Warn("cannot read a port; its last state stands until an event puts it in doubt", "port", p.port.ID, "error", p.trouble())
	}
	p.warned = p.trouble() != nil

	seen := events[p.port.ID]
	// An SM that has restarted is also that of the ports which have no IP, and so no sentinel.
	hints := seen.saTroubles
	for _, other := range events {
		hints += other.reregistrations
	}
	signs := make([]sign, len(devs))
	for i, dev := range devs {
		signs[i] = dev.sign(seen.reregistrations)
	}
	switch age := time.Since(p.began); {
	case p.result != nil:
		return
	case !slices.Equal(signs, p.signs):
		p.retry = 0
	case age < cmp.Or(p.retry, portLifetime) && (age < portRest || hints == p.hints):
		return
	}
	result := make(chan portReading, 1)
	p.result, p.began, p.signs, p.hints = result, time.Now(), signs, hints
	// Nobody waits for this goroutine, since a system call that hangs cannot be cancelled.
	go func() {
		port, err := w.tree.portWith(guid)
		result <- portReading{port, err}
		w.lookAgain()
	}()
}

func (p *watchedPort) take(reading portReading) {
	p.result, p.err = nil, reading.err
	if p.err == nil || len(p.confirmed) == 0 {
		p.port = reading.port
	}
	if p.err == nil {
		p.confirmed = p.signs
	}
	// Carrier on a port that is not active is a passing state.
	isActive := p.port.State == hw.PortActive && p.port.LID.IsUnicast()
	if p.err != nil || !isActive && slices.ContainsFunc(p.signs, func(s sign) bool { return s.carrier }) {
		p.retry = min(max(2*p.retry, settlingPoll), portLifetime)
	} else {
		p.retry = 0
	}
}

func (p *watchedPort) trouble() error {
	if p.result != nil && time.Since(p.began) >= portDeadline {
		return errPortHangs
	}
	return p.err
}

func (d netdev) sign(reregistrations uint32) sign {
	return sign{d.id, d.addr.GID, d.carrier, d.disabled, d.carrierChanges, reregistrations}
}
