package neighbours

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
)

// This file says on which interfaces the kernel asks us, and does all the writing to the kernel.

// interceptRetry is the pause after the kernel's settings could not be changed.
const interceptRetry = time.Minute

// A key names one of the kernel's entries.
type key struct {
	on hw.InterfaceID
	ip netip.Addr
}

// A supplier is the part of a Mender that writes the kernel's table, under kernel_arp.
type supplier struct {
	mender *Mender
	engine *ibarp.Engine
	// wantedChanged tells run that isWanted has changed.
	wantedChanged chan struct{}
	isWanted      atomic.Bool
	lookups       lookups

	// mu guards the rest. It is held while the writer works, so that no entry is written after its interface is cleared.
	mu     sync.Mutex
	writer hw.NeighbourWriter
	// intercepted has the interfaces whose kernel asks us.
	intercepted []hw.Interface
	// interceptErr is the outcome of the last change to the kernel's settings.
	interceptErr error
	// written has the address that we gave each entry. A packet may have changed the entry since.
	written map[key]hw.Addr
}

func newSupplier(m *Mender, writer hw.NeighbourWriter, engine *ibarp.Engine) *supplier {
	return &supplier{mender: m, engine: engine, writer: writer, wantedChanged: make(chan struct{}, 1), written: map[key]hw.Addr{}}
}

func (s *supplier) setWanted(on bool) {
	s.isWanted.Store(on)
	select {
	case s.wantedChanged <- struct{}{}:
	default:
	}
}

// run keeps the kernel's settings in step with the option and the interfaces, and undoes them when ctx ends.
// It also runs without the option, to clean up after a server that has crashed.
func (s *supplier) run(ctx context.Context) {
	s.lookups.open(ctx)
	defer s.lookups.close()
	for {
		links := s.engine.Links()
		var retry <-chan time.Time
		if err := s.intercept(links.Interfaces(), s.isWanted.Load()); err != nil {
			retry = time.After(interceptRetry)
		}
		select {
		case <-ctx.Done():
			_ = s.intercept(links.Interfaces(), false) // A failure is logged.
			return
		case <-links.Replaced():
		case <-s.wantedChanged:
		case <-retry:
		}
	}
}

func (s *supplier) intercept(interfaces []hw.Interface, on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercepted = nil
	if on {
		s.intercepted = interfaces
	}
	s.interceptErr = s.writer.Intercept(interfaces, on)
	if s.interceptErr != nil {
		s.mender.reporter.cannotWrite(s.interceptErr)
	}
	return s.interceptErr
}

func (s *supplier) trouble() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.interceptErr
}

func (s *supplier) supplies(on hw.InterfaceID) bool { return s.interfaceOf(on) != nil }

// interfaceOf returns an intercepted interface, or nil.
func (s *supplier) interfaceOf(id hw.InterfaceID) *hw.Interface {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(id)
}

func (s *supplier) find(id hw.InterfaceID) *hw.Interface {
	at := slices.IndexFunc(s.intercepted, func(i hw.Interface) bool { return i.ID == id })
	if at < 0 {
		return nil
	}
	return &s.intercepted[at]
}

// write reports whether it has written the entry.
func (s *supplier) write(k key, addr hw.Addr) bool {
	if s.mender.isPermanent(k) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(k.on) == nil {
		return false
	}
	if err := s.writer.WriteNeighbour(k.on, k.ip, addr); err != nil {
		s.mender.reporter.cannotWrite(err)
		return false
	}
	s.written[k] = addr
	return true
}

func (s *supplier) remove(k key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.writer.RemoveNeighbour(k.on, k.ip); err != nil {
		s.mender.reporter.cannotWrite(err)
	}
}

// hasWritten reports whether an entry still has the address that we gave it.
func (s *supplier) hasWritten(kernel hw.NeighbourEntry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return kernel.Supplied && s.written[key{kernel.Interface, kernel.IP}] == kernel.Addr
}

// follow takes the kernel's news of an entry. The news comes in order, but it can be older than our last write.
// It then makes us forget that write, until the news of the write itself comes.
func (s *supplier) follow(kernel hw.NeighbourEntry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := key{kernel.Interface, kernel.IP}
	_, isRemembered := s.written[k]
	switch {
	case !kernel.Supplied:
		delete(s.written, k)
	case !isRemembered:
		s.written[k] = kernel.Addr
	}
}
