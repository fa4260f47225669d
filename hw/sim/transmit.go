package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Frame is an ARP packet on its way out of an interface.
type Frame struct {
	From     *Interface
	To       hw.Addr
	Delivery hw.Delivery
	// ARP may be kept, but not changed.
	ARP []byte
	// Kernel is set if the host's kernel sent it.
	Kernel bool
}

// Tap calls fn with every frame that enters the fabric, even one that is then lost, until
// stop is called. fn runs on the sender's goroutine, and may use the fabric.
func (f *Fabric) Tap(fn func(Frame)) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.taps = append(slices.Clone(f.taps), &fn)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.taps = without(slices.Clone(f.taps), &fn)
	}
}

// Send sends any bytes as ARP, to an endpoint or a group.
func (i *Interface) Send(to hw.Addr, arp []byte) {
	i.host.fabric.transmit(Frame{From: i, To: to, ARP: bytes.Clone(arp)})
}

// Inject hands any bytes to the watcher of this interface, as if they had come
// by the given delivery. Nobody else sees them, and only a full queue drops them.
func (i *Interface) Inject(by hw.Delivery, arp []byte) {
	f := i.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	f.enqueue(i, time.Now(), by, bytes.Clone(arp))
}

// Receives reports whether the frame would reach the interface, if the interface had joined
// the frame's group and nothing were lost. With it, one tap can stand in for many watchers.
func (i *Interface) Receives(frame Frame) bool {
	i.host.fabric.mu.Lock()
	defer i.host.fabric.mu.Unlock()
	return i.receives(&frame)
}

func (i *Interface) receives(frame *Frame) bool {
	from := frame.From
	if !from.reaches(i) {
		return false
	}
	if frame.Delivery == hw.Unicast {
		return frame.To.Same(i.addr())
	}
	if i == from {
		return false // The driver drops its own multicast.
	}
	if frame.Delivery == hw.Broadcast {
		return true
	}
	blocked := i.port.noExtended || from.port.noExtended
	return !blocked && frame.To.Same(hw.ExtendedGroup(hw.BroadcastGroup(i.pkey)))
}

// A transmission is a frame, and the time at which it leaves. That time can be in the future,
// because a kernel's answer is worked out when the request is sent.
type transmission struct {
	Frame
	leaves time.Time
}

// transmit carries a frame and every answer that it causes, and then shows them to the taps.
func (f *Fabric) transmit(frame Frame) {
	f.mu.Lock()
	var queue []transmission
	if frame.From.carries() {
		queue = append(queue, transmission{frame, time.Now()})
	}
	for n := 0; n < len(queue); n++ {
		answers := f.carry(&queue[n])
		queue = append(queue, answers...)
	}
	taps := f.taps
	f.mu.Unlock()

	for _, sent := range queue {
		for _, tap := range taps {
			(*tap)(sent.Frame)
		}
	}
}

// carry delivers a frame, and returns what the kernels send in answer.
func (f *Fabric) carry(t *transmission) []transmission {
	f.classify(&t.Frame)
	var request *arpRequest
	if parsed, ok := parseRequest(t.ARP); ok {
		request = &parsed
	}
	if t.Delivery == hw.Unicast {
		return f.carryUnicast(t, request)
	}

	hosts := f.watched
	if request != nil {
		hosts = f.withHolders(hosts, request.targetIP)
	}
	var answers []transmission
	for _, h := range hosts {
		for _, to := range h.interfaces {
			answers = append(answers, f.deliver(t, request, to)...)
		}
	}
	return answers
}

func (f *Fabric) carryUnicast(t *transmission, request *arpRequest) []transmission {
	rail := t.From.port.rail
	to := rail.interfaceAt(t.To)
	if to == nil {
		return nil
	}
	leaves, hasPath := rail.awaitPath(t.From.port, to.port, t.leaves)
	if !hasPath {
		return nil
	}
	t.leaves = leaves
	return f.deliver(t, request, to)
}

// deliver hands a frame to one interface, if it gets there, and returns the answers of
// that host's kernel. The request is nil unless the frame is one that a kernel reads.
func (f *Fabric) deliver(t *transmission, request *arpRequest, to *Interface) []transmission {
	// Only a host that is being watched has joined the extended group.
	if t.Delivery == hw.Multicast && to.host.inbox == nil {
		return nil
	}
	if !to.receives(&t.Frame) {
		return nil
	}
	var answers []transmission
	times, copies := f.arrivals(t.leaves)
	for _, arrival := range times[:copies] {
		f.enqueue(to, arrival, t.Delivery, t.ARP)
		to.neighbours.readARP(arrival, t.ARP)
		if request != nil && to.answers(*request) {
			delay := to.replyDelay(*request, t.Delivery)
			answers = append(answers, transmission{to.reply(*request), arrival.Add(delay)})
		}
	}
	return answers
}

// classify sets a frame's Delivery, and counts the frame. Like the driver, it
// puts the sender's own P_Key into a group's address.
func (f *Fabric) classify(frame *Frame) {
	if !frame.To.IsMulticast() {
		frame.Delivery = hw.Unicast
		f.counts.Unicast++
		return
	}
	broadcast := hw.BroadcastGroup(frame.From.pkey)
	copy(frame.To.GID[4:6], broadcast.GID[4:6])
	if frame.To.Same(broadcast) {
		frame.Delivery = hw.Broadcast
		f.counts.Broadcast++
		return
	}
	frame.Delivery = hw.Multicast
	f.counts.Multicast++
}

// enqueue puts a packet in the queue of the host's watcher, if one is running.
func (f *Fabric) enqueue(to *Interface, arrival time.Time, by hw.Delivery, arp []byte) {
	box := to.host.inbox
	if box == nil || arrival.Before(to.host.stalledUntil) {
		return
	}
	queued := box.offer(arrival, hw.Packet{Interface: to.id, Delivery: by, ARP: arp}, &f.conditions)
	if queued {
		f.counts.Queued++
	} else {
		f.counts.Overflowed++
	}
}
