package linux

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

var _ hw.TrapSource = (*Host)(nil)

// A trapListener takes one port's reports through a umad device of its own, which stays open until Close.
type trapListener struct {
	*sa.Subscriber
	tree   tree
	id     hw.PortID
	reader sync.WaitGroup

	mu     sync.Mutex
	device *umad
	// route is where the last request went. The reports come from there, too.
	route saRoute
}

// ListenForTraps implements hw.TrapSource.
func (h *Host) ListenForTraps(on hw.PortID, report func(hw.Trap)) (hw.TrapListener, error) {
	device, err := openUMAD(h.tree, on, reportAgent)
	if errors.Is(err, unix.EINVAL) {
		return nil, hw.ErrTrapsTaken
	}
	if err != nil {
		return nil, err
	}
	l := &trapListener{tree: h.tree, id: on, device: device}
	l.Subscriber = sa.NewSubscriber(l, report)
	l.reader.Go(func() { device.read(l.Deliver) })
	return l, nil
}

// Send implements sa.Transport. Requests are rare, so each reads anew where the SA is.
func (l *trapListener) Send(datagram []byte) error {
	if !mad.IsResponse(datagram) {
		if err := l.readRoute(); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.device.send(l.route, datagram)
}

func (l *trapListener) readRoute() error {
	route, err := l.tree.saRoute(l.id)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.route = route
	return nil
}

// Close implements hw.TrapListener.
func (l *trapListener) Close() {
	l.device.close()
	l.reader.Wait()
}
