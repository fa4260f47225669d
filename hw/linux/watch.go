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
	// idlePoll finds what has no event: a new route or sysctl. It reads no port.
	idlePoll = time.Second
	// The kernel holds back a carrier event for up to a second after the last
	// one. For that long after a change, Watch polls often.
	settlingPoll = 50 * time.Millisecond
	settlingTime = 1500 * time.Millisecond
)

// A watch is the state of one call of Host.Watch.
type watch struct {
	*Host
	observer  hw.Observer
	reported  []hw.Interface
	changedAt time.Time // zero before the first report
	claimant  claimant
	ports     portWatch
	subnets   subnetWarner

	troubles       map[hw.InterfaceID]string // as last logged
	checkedPorts   map[hw.PortID]bool
	warnedOverflow bool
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

	events, err := dialRoute(unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR)
	if err != nil {
		return err
	}
	var listener sync.WaitGroup
	stopped := make(chan struct{})
	listener.Go(func() { h.listen(events, stopped) })
	defer func() {
		close(stopped)
		_ = events.Close()
		listener.Wait()
		h.gate.Lock()
		h.observer = nil
		h.gate.Unlock()
	}()

	w := watch{Host: h, observer: o, checkedPorts: make(map[hw.PortID]bool)}
	w.claimant = claimant{log: h.log, lookAgain: h.lookAgain}
	w.ports = portWatch{tree: h.tree, log: h.log, lookAgain: h.lookAgain}
	return w.run(ctx)
}

func (w *watch) run(ctx context.Context) error {
	if err := w.refresh(); err != nil {
		return err
	}
	for failing := false; ; {
		poll := idlePoll
		if w.changedAt.IsZero() || time.Since(w.changedAt) < settlingTime {
			poll = settlingPoll
		}
		select {
		case <-ctx.Done():
			return nil
		case <-w.closing.Done():
			return nil
		case <-w.changed:
		case <-time.After(poll):
		}
		err := w.refresh()
		if err != nil && !failing {
			w.log.Warn("cannot read the interfaces; keeping their last state", "error", err)
		}
		failing = err != nil
	}
}

// listen turns the rtnetlink events that concern us into fresh looks. It need
// not understand them, or get them all.
func (h *Host) listen(events *netlink.Conn, stopped <-chan struct{}) {
	for {
		messages, err := events.Receive()
		if err != nil || slices.ContainsFunc(messages, h.concerns) {
			h.lookAgain()
		}
		if err != nil {
			select {
			case <-stopped:
				return
			case <-time.After(settlingPoll):
			}
		}
	}
}

func (h *Host) concerns(event netlink.Message) bool {
	if event.Header.Type == unix.RTM_NEWLINK && isIPoIB(event.Data) {
		return true
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.attachments[subjectOf(event.Data)] != nil
}

// refresh reads the host's state afresh, brings the sockets into line, and reports any change.
func (w *watch) refresh() error {
	devs, err := dumpNetdevs()
	if err != nil {
		return err
	}
	w.mu.RLock()
	chosen, events, before, saPorts := w.chosen, maps.Clone(w.events), w.attachments, maps.Clone(w.saPorts)
	w.mu.RUnlock()
	found, troubles, whole := w.ports.describe(chosen.choose(devs), events)
	if !whole && w.changedAt.IsZero() {
		return nil // the first report decides the node's GUID
	}
	found, done := w.claimant.claim(found, before)
	defer done()

	w.gate.Lock()
	after := make(map[hw.InterfaceID]*attachment)
	var usable []hw.Interface
	for _, iface := range found {
		a, err := w.attach(before[iface.ID], &iface)
		if err != nil {
			troubles[iface.ID] = err
			continue
		}
		after[iface.ID], usable = a, append(usable, iface)
	}
	w.mu.Lock()
	w.attachments, w.netdevs = after, devs
	w.mu.Unlock()
	w.followSAPorts(saPorts, usable)
	w.report(usable)
	w.gate.Unlock()

	for id, a := range before {
		if after[id] != a {
			a.close()
		}
	}
	w.logTroubles(found, troubles)
	w.subnets.look(w.log, w.tree, devs, chosen)
	w.checkSAAccess(usable)
	w.countOverflows(after)
	return nil
}

// followSAPorts tells the SA clients of changes to their ports, before anybody can ask for a path again.
func (w *watch) followSAPorts(saPorts map[hw.PortID]*saPort, interfaces []hw.Interface) {
	for _, old := range w.reported {
		client := saPorts[old.Port.ID]
		if client == nil {
			continue
		}
		switch i := slices.IndexFunc(interfaces, func(i hw.Interface) bool { return i.Port.ID == old.Port.ID }); {
		case i < 0:
			// IPoIB is the first to go when the drivers are unloaded.
			client.doubted.Store(true)
			w.readers.Go(client.letGo)
		case interfaces[i].Port != old.Port:
			client.doubted.Store(true)
		}
	}
}

// report needs the gate shut.
func (w *watch) report(interfaces []hw.Interface) {
	if !w.changedAt.IsZero() && reflect.DeepEqual(interfaces, w.reported) {
		return
	}
	w.reported, w.changedAt = slices.Clone(interfaces), time.Now()
	for i := range interfaces {
		interfaces[i].Prefixes = slices.Clone(interfaces[i].Prefixes)
		interfaces[i].Unanswered = slices.Clone(interfaces[i].Unanswered)
		interfaces[i].Copies = slices.Clone(interfaces[i].Copies)
	}
	w.Host.observer = w.observer
	w.observer.InterfacesChanged(interfaces)
}

// logTroubles logs each trouble when it begins.
func (w *watch) logTroubles(interfaces []hw.Interface, troubles map[hw.InterfaceID]error) {
	current := make(map[hw.InterfaceID]string)
	for _, iface := range interfaces {
		if err := troubles[iface.ID]; err != nil {
			if current[iface.ID] = err.Error(); current[iface.ID] != w.troubles[iface.ID] {
				w.log.Error("cannot use an interface", "interface", iface.Name, "error", err)
			}
		}
	}
	w.troubles = current
}

// checkSAAccess waits for a port to be up, by when udev has set up its devices.
func (w *watch) checkSAAccess(interfaces []hw.Interface) {
	for _, iface := range interfaces {
		if w.checkedPorts[iface.Port.ID] || !iface.Up() {
			continue
		}
		w.checkedPorts[iface.Port.ID] = true
		if err := CheckSAAccess(iface.Port.ID); err != nil {
			w.log.Warn("serving a port without paths, and without the LIDs of legacy hosts", "port", iface.Port.ID, "error", err)
		}
	}
}

func (w *watch) countOverflows(attachments map[hw.InterfaceID]*attachment) {
	for _, a := range attachments {
		lost := a.arp.takeOverflows()
		w.drops[dropOverflow].Add(lost)
		if lost > 0 && !w.warnedOverflow {
			w.warnedOverflow = true
			w.log.Warn("a burst of ARP overflowed the receive buffer; raise net.core.rmem_max and restart",
				"lost", lost, "wanted_bytes", receiveBuffer)
		}
	}
}
