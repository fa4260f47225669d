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

// Tap shows fn every frame that enters the fabric, whatever then becomes of it,
// until stop is called. It runs on the sender's goroutine, and may use the fabric.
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

// Receives reports whether the frame can arrive at an interface, loss aside, if
// that has joined the frame's group. It lets a tap stand in for many watchers.
func (i *Interface) Receives(frame Frame) bool {
	i.host.fabric.mu.Lock()
	defer i.host.fabric.mu.Unlock()
	return i.receives(&frame)
}

func (i *Interface) receives(frame *Frame) bool {
	from := frame.From
	switch {
	case !from.reaches(i):
		return false
	case frame.Delivery == hw.Unicast:
		return frame.To.Same(i.addr())
	case frame.Delivery == hw.Broadcast:
		return i != from
	}
	extended := hw.ExtendedGroup(hw.BroadcastGroup(i.pkey))
	return i != from && frame.To.Same(extended) && !i.port.noExtended && !from.port.noExtended
}

// A flight is a frame and the time at which it leaves. A kernel's answer is
// worked out together with the request, and dated by that request's arrival.
type flight struct {
	Frame
	leaves time.Time
}

func (f *Fabric) transmit(frame Frame) {
	f.mu.Lock()
	var flights []flight
	if frame.From.carries() {
		flights = append(flights, flight{frame, time.Now()})
	}
	for n := 0; n < len(flights); n++ {
		answers := f.carry(&flights[n])
		flights = append(flights, answers...)
	}
	taps := f.taps
	f.mu.Unlock()

	for _, sent := range flights {
		for _, tap := range taps {
			(*tap)(sent.Frame)
		}
	}
}

// carry delivers a frame, and returns what the kernels send in answer.
func (f *Fabric) carry(fl *flight) (answers []flight) {
	f.address(&fl.Frame)
	request, isRequest := parseRequest(fl.ARP)
	deliver := func(to *Interface) {
		joined := fl.Delivery != hw.Multicast || to.host.inbox != nil
		if !joined || !to.receives(&fl.Frame) {
			return
		}
		times, copies := f.arrivals(fl.leaves)
		for _, arrival := range times[:copies] {
			f.enqueue(to, arrival, fl.Delivery, fl.ARP)
			if isRequest && to.answers(request) {
				answers = append(answers, flight{to.reply(request), arrival.Add(to.replyDelay(request, fl.Delivery))})
			}
		}
	}

	if fl.Delivery == hw.Unicast {
		rail := fl.From.port.rail
		if to := rail.interfaceAt(fl.To); to != nil {
			var resolved bool
			if fl.leaves, resolved = rail.awaitPath(fl.From.port, to.port, fl.leaves); resolved {
				deliver(to)
			}
		}
		return answers
	}
	hosts := f.watched
	if isRequest {
		hosts = f.withHolders(hosts, request.targetIP)
	}
	for _, h := range hosts {
		for _, to := range h.interfaces {
			deliver(to)
		}
	}
	return answers
}

// address settles and counts a frame's delivery. Like the driver, it gives a
// group the sender's own P_Key.
func (f *Fabric) address(frame *Frame) {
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

func (f *Fabric) enqueue(to *Interface, arrival time.Time, by hw.Delivery, arp []byte) {
	switch box := to.host.inbox; {
	case box == nil, arrival.Before(to.host.stalledUntil):
	case box.offer(arrival, hw.Packet{Interface: to.id, Delivery: by, ARP: arp}, &f.conditions):
		f.counts.Queued++
	default:
		f.counts.Overflowed++
	}
}
