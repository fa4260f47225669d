package linux

import (
	"context"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// idlePoll is how often Watch looks for changes that have no event, such as a new route or sysctl. It reads no port.
	idlePoll = time.Second
	// The kernel holds back a carrier event for up to a second after the one before. So for
	// settlingTime after a change, Watch looks every settlingPoll.
	settlingPoll = 50 * time.Millisecond
	settlingTime = 1500 * time.Millisecond
)

// A watch is the state of one call of Host.Watch.
type watch struct {
	host     *Host
	observer hw.Observer
	// reported is the last report, which was made at reportedAt. That is zero before the first.
	reported   []hw.Interface
	reportedAt time.Time

	guard    serverGuard
	ports    portWatch
	warnings watchWarnings
}

// Watch implements hw.Watcher. One call runs at a time, and Close ends it.
func (h *Host) Watch(ctx context.Context, o hw.Observer) error {
	if !h.watching.TryLock() {
		return errors.New("the host is being watched already")
	}
	defer h.watching.Unlock()
	if h.closing.Err() != nil {
		return os.ErrClosed
	}

	stopListening, err := h.listenForEvents()
	if err != nil {
		return err
	}
	defer stopListening()
	defer h.dropObserver()

	w := watch{
		host:     h,
		observer: o,
		guard:    serverGuard{log: h.log, lookAgain: h.lookAgain},
		ports:    portWatch{tree: h.tree, log: h.log, lookAgain: h.lookAgain},
		warnings: newWatchWarnings(h.log),
	}
	return w.run(ctx)
}

func (h *Host) dropObserver() {
	h.observerMu.Lock()
	defer h.observerMu.Unlock()
	h.observer = nil
}

func (w *watch) run(ctx context.Context) error {
	if err := w.refresh(); err != nil {
		return err
	}
	failing := false
	for {
		poll := idlePoll
		if !w.hasReported() || time.Since(w.reportedAt) < settlingTime {
			poll = settlingPoll
		}
		select {
		case <-ctx.Done():
			return nil
		case <-w.host.closing.Done():
			return nil
		case <-w.host.changed:
		case <-time.After(poll):
		}
		err := w.refresh()
		if err != nil && !failing {
			w.host.log.Warn("cannot read the interfaces; keeping their last state", "error", err)
		}
		failing = err != nil
	}
}

func (w *watch) hasReported() bool { return !w.reportedAt.IsZero() }

// listenForEvents makes Watch look again after each rtnetlink event for an IPoIB interface.
// Watch reads the whole state anyway, so it does no harm if events are lost.
func (h *Host) listenForEvents() (stop func(), err error) {
	conn, err := dialRoute(unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR)
	if err != nil {
		return nil, err
	}
	var listening sync.WaitGroup
	stopping := make(chan struct{})
	listening.Go(func() { h.receiveEvents(conn, stopping) })
	return func() {
		close(stopping)
		_ = conn.Close()
		listening.Wait()
	}, nil
}

func (h *Host) receiveEvents(conn *netlink.Conn, stopping <-chan struct{}) {
	for {
		events, err := conn.Receive()
		if err == nil {
			if slices.ContainsFunc(events, h.isRelevant) {
				h.lookAgain()
			}
			continue
		}
		// Either the socket is closed, or it has overflowed and lost events.
		h.lookAgain()
		select {
		case <-stopping:
			return
		case <-time.After(settlingPoll):
		}
	}
}

func (h *Host) isRelevant(event netlink.Message) bool {
	if event.Header.Type == unix.RTM_NEWLINK && isIPoIB(event.Data) {
		return true
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.attachments[interfaceOf(event.Data)] != nil
}

// refresh reads the host's interfaces, opens and closes sockets to match, and reports any change.
func (w *watch) refresh() error {
	h := w.host
	devs, err := dumpNetdevs()
	if err != nil {
		return err
	}
	h.mu.RLock()
	chosen := h.chosen
	events := maps.Clone(h.events)
	before := h.attachments
	h.mu.RUnlock()

	found, troubles, complete := w.ports.describe(chosen.choose(devs), events)
	if !complete && !w.hasReported() {
		return nil // The first report must have every port, because the node's GUID is chosen from it.
	}
	granted, release := w.guard.claim(found, before)
	defer release()

	h.observerMu.Lock()
	after, usable := w.attachAll(granted, before, troubles)
	h.mu.Lock()
	h.attachments = after
	h.netdevs = devs
	h.mu.Unlock()
	w.updateSAPorts(usable)
	w.report(usable)
	h.observerMu.Unlock()

	for id, a := range before {
		if after[id] != a {
			a.close()
		}
	}
	w.warnings.logTroubles(granted, troubles)
	w.warnings.subnets.look(h.log, h.tree, devs, chosen)
	w.warnings.checkSAAccess(usable)
	w.countOverflows(after)
	return nil
}

// attachAll attaches to each interface, and returns those for which that worked. It adds the others to troubles.
func (w *watch) attachAll(
	interfaces []hw.Interface, before map[hw.InterfaceID]*attachment, troubles map[hw.InterfaceID]error,
) (after map[hw.InterfaceID]*attachment, usable []hw.Interface) {
	after = make(map[hw.InterfaceID]*attachment)
	for _, iface := range interfaces {
		a, err := w.host.attach(before[iface.ID], &iface)
		if err != nil {
			troubles[iface.ID] = err
			continue
		}
		after[iface.ID] = a
		usable = append(usable, iface)
	}
	return after, usable
}

// updateSAPorts tells each SA client whose port has changed. That comes before the report,
// which makes the observer ask for paths again.
func (w *watch) updateSAPorts(interfaces []hw.Interface) {
	h := w.host
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, old := range w.reported {
		port := h.saPorts[old.Port.ID]
		if port == nil {
			continue
		}
		i := slices.IndexFunc(interfaces, func(i hw.Interface) bool { return i.Port.ID == old.Port.ID })
		gone := i < 0
		if gone || interfaces[i].Port != old.Port {
			port.routeInDoubt.Store(true)
		}
		if gone {
			// When the drivers are unloaded, IPoIB goes first. An open umad device would hold up the rest.
			h.readers.Go(port.closeDevice)
		}
	}
}

// report gives the observer the interfaces, unless they are unchanged. The caller holds observerMu.
func (w *watch) report(interfaces []hw.Interface) {
	if w.hasReported() && reflect.DeepEqual(interfaces, w.reported) {
		return
	}
	w.reported = slices.Clone(interfaces)
	w.reportedAt = time.Now()

	// The observer may keep what it is given, so it gets slices of its own.
	for i := range interfaces {
		interfaces[i].Prefixes = slices.Clone(interfaces[i].Prefixes)
		interfaces[i].Unanswered = slices.Clone(interfaces[i].Unanswered)
		interfaces[i].Copies = slices.Clone(interfaces[i].Copies)
	}
	w.host.observer = w.observer
	w.observer.InterfacesChanged(interfaces)
}

func (w *watch) countOverflows(attachments map[hw.InterfaceID]*attachment) {
	for _, a := range attachments {
		if lost := a.arp.takeOverflows(); lost > 0 {
			w.host.drops[dropOverflow].Add(lost)
			w.warnings.logOverflow(lost)
		}
	}
}
