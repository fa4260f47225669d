package sim

import (
	"cmp"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Rail is one subnet, with its own SM and SA. No packet crosses between rails.
type Rail struct {
	fabric  *Fabric
	prefix  uint64
	ports   map[hw.GUID]*Port
	lastLID hw.LID

	smLID       hw.LID
	restarts    uint32
	restartedAt time.Time
	sa          saState
	traps       trapState

	// kernelPaths holds the time at which a kernel gets each path. It is nil until RequirePaths is called.
	kernelPaths map[portPair]time.Time
}

type portPair struct{ from, to *Port }

// AddRail adds a subnet with a GID prefix, or hw.DefaultPrefix for zero. Rails
// may repeat a prefix, and each numbers its LIDs from 1.
func (f *Fabric) AddRail(prefix uint64) *Rail {
	return &Rail{
		fabric: f,
		prefix: cmp.Or(prefix, hw.DefaultPrefix),
		ports:  map[hw.GUID]*Port{},
		smLID:  hw.MaxLID,
	}
}

// AddSwitch adds a switch with a node description, and returns its management port.
// The SA has a NodeRecord of that port and paths to it. No packet depends on the switch.
func (r *Rail) AddSwitch(description string, cfg PortConfig) *Port {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	p := r.addPort(cfg)
	p.ofSwitch = &switchInfo{description: description}
	return p
}

// RestartSM asks every port to register again. LIDs stay, unless Port.SetLID moves them.
func (r *Rail) RestartSM() { r.change(r.reregister) }

// FailOverSM hands the rail to an SM at another LID.
func (r *Rail) FailOverSM(to hw.LID) {
	r.change(func() {
		r.smLID = to
		r.reregister()
	})
}

func (r *Rail) reregister() {
	r.restarts++
	r.restartedAt = time.Now()
	clear(r.kernelPaths)
	r.traps.subscriptions = nil
}

// RequirePaths makes each kernel hold unicast, its ARP replies included, until the SA
// has given it a path to that port, as IPoIB does. An SM restart takes those paths away.
func (r *Rail) RequirePaths() {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.kernelPaths = map[portPair]time.Time{}
}

// awaitPath returns when a unicast packet that is ready at a given time leaves.
// It returns false if the sender's kernel gets no path, and so drops the packet.
func (r *Rail) awaitPath(from, to *Port, ready time.Time) (leaves time.Time, ok bool) {
	if r.kernelPaths == nil {
		return ready, true
	}
	pair := portPair{from, to}
	resolvedAt, ok := r.kernelPaths[pair]
	if !ok {
		r.sa.kernelQueries++
		resolvedAt, ok = r.askSA(ready)
		if !ok {
			return time.Time{}, false
		}
		r.kernelPaths[pair] = resolvedAt
	}
	return later(ready, resolvedAt), true
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// change applies a change that every host may be able to see.
func (r *Rail) change(apply func()) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	apply()
	for _, h := range r.fabric.watched {
		h.reportInterfaces()
	}
}

// nextLID starts again from 1 when LIDs run out, so that a rail can hold more
// ports than a real subnet.
func (r *Rail) nextLID() hw.LID {
	r.lastLID = r.lastLID%(hw.MaxLID-1) + 1
	return r.lastLID
}

// portWithLID returns the active port that has a LID, or nil. It leaves out virtual functions,
// which share their physical port's LID. Of several ports, it returns the one with the lowest GUID.
func (r *Rail) portWithLID(lid hw.LID) *Port {
	var found *Port
	for _, p := range r.ports {
		if !p.active() || p.virtual || !p.hasLID(lid) {
			continue
		}
		if found == nil || p.guid < found.guid {
			found = p
		}
	}
	return found
}

// portAt returns the port that has this GID, or nil.
func (r *Rail) portAt(gid hw.GID) *Port {
	if gid.Prefix() != r.prefix {
		return nil
	}
	return r.ports[gid.GUID()]
}

// interfaceAt returns the interface that has this hardware address, or nil.
func (r *Rail) interfaceAt(addr hw.Addr) *Interface {
	p := r.portAt(addr.GID)
	if p == nil {
		return nil
	}
	return p.interfaceAt(addr.QPN)
}

// KeepOnly takes all other hosts' ports off the rail for good, and lets go of their memory.
// Nobody is told. The other hosts must not be used again.
func (r *Rail) KeepOnly(h *Host) {
	f := r.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	// A map keeps its size when entries are deleted, so both maps are made anew.
	r.ports = map[hw.GUID]*Port{}
	for _, p := range h.ports {
		if p.rail == r {
			r.ports[p.guid] = p
		}
	}
	holders := map[ipKey][]*Interface{}
	for key, interfaces := range f.holders {
		for _, i := range interfaces {
			if i.host == h || i.port.rail != r {
				holders[key] = append(holders[key], i)
			}
		}
	}
	f.holders = holders
}
