package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// ReportDelay is how long the SM takes to report a port. That is OpenSM's median time on a small fabric.
const ReportDelay = 100 * time.Millisecond

var _ hw.TrapSource = (*Host)(nil)

// trapState says who gets a rail's reports.
type trapState struct {
	refused bool
	// subscriptions belong to ports, and so outlive the processes that made them.
	subscriptions []subscription
	listeners     map[*Port]*trapListener
}

type subscription struct {
	port *Port
	trap mad.TrapNumber
}

// A trapListener is the one process that takes a port's reports.
type trapListener struct {
	*sa.Subscriber
	host *Host
	port *Port
}

// ListenForTraps implements hw.TrapSource.
func (h *Host) ListenForTraps(on hw.PortID, report func(hw.Trap)) (hw.TrapListener, error) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	p := h.port(on)
	if p == nil {
		return nil, fmt.Errorf("%w: the simulated host has no port %v", hw.ErrNoSAAccess, on)
	}
	traps := &p.rail.traps
	if traps.listeners[p] != nil {
		return nil, hw.ErrTrapsTaken
	}
	l := &trapListener{host: h, port: p}
	l.Subscriber = sa.NewSubscriber(l, report)
	if traps.listeners == nil {
		traps.listeners = map[*Port]*trapListener{}
	}
	traps.listeners[p] = l
	return l, nil
}

// Close implements hw.TrapListener.
func (l *trapListener) Close() {
	l.host.fabric.mu.Lock()
	defer l.host.fabric.mu.Unlock()
	delete(l.port.rail.traps.listeners, l.port)
}

// Send implements sa.Transport.
func (l *trapListener) Send(datagram []byte) error {
	if mad.IsResponse(datagram) {
		return nil
	}
	request, err := mad.DecodeSubscription(datagram)
	if err != nil {
		return fmt.Errorf("the simulated SA cannot read the subscription: %w", err)
	}
	l.host.fabric.mu.Lock()
	defer l.host.fabric.mu.Unlock()
	if l.host.crashed || !l.port.carries() {
		return nil
	}
	rail := l.port.rail
	if due, ok := rail.askSA(time.Now()); ok {
		status := rail.traps.apply(l.port, request)
		time.AfterFunc(time.Until(due), func() { l.Deliver(request.EncodeAnswer(status)) })
	}
	return nil
}

func (t *trapState) apply(from *Port, request mad.Subscription) mad.Status {
	s := subscription{from, request.Trap}
	exists := slices.Contains(t.subscriptions, s)
	if t.refused || !request.Subscribe && !exists {
		return mad.StatusInvalid
	}
	t.subscriptions = without(t.subscriptions, s)
	if request.Subscribe {
		t.subscriptions = append(t.subscriptions, s)
	}
	return mad.StatusOK
}

// RefuseSubscriptions makes the SA refuse subscriptions to its reports, or take them again.
func (r *Rail) RefuseSubscriptions(refused bool) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.traps.refused = refused
}

// Subscriptions returns how many the SA has. A port has one for each of the two traps.
func (r *Rail) Subscriptions() int {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	return len(r.traps.subscriptions)
}

// Report has the SM report a port, whether or not that is true.
func (r *Rail) Report(trap hw.Trap) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.report(trap)
}

// report sends each subscriber one datagram. That is harsher than OpenSM, which repeats a report that is lost.
func (r *Rail) report(trap hw.Trap) {
	for _, s := range r.traps.subscriptions {
		l := r.traps.listeners[s.port]
		isWanted := trap.InService == (s.trap == mad.TrapInService)
		if !isWanted || l == nil || l.host.crashed || !s.port.carries() {
			continue
		}
		if due, ok := r.fabric.firstArrival(time.Now().Add(ReportDelay)); ok {
			time.AfterFunc(time.Until(due), func() { l.Deliver(mad.EncodeReport(0, trap)) })
		}
	}
}
