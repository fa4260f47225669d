package neighbours

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A table is a copy of the kernel's entries that have an address or are Supplied. An IP can have one on each interface.
type table map[netip.Addr][]*entry

// An entry is one of the kernel's, with what the Mender remembers of it.
type entry struct {
	hw.NeighbourEntry
	// changedAt is when the kernel last changed the entry.
	changedAt mono.Time
	// reviewAt is when the entry is next compared with the engine's word, or mono.Never.
	reviewAt mono.Time
	// isWanted is set once a lookup has served another address for the IP, until the entry is right.
	isWanted bool
	repair   repair
}

func (t table) find(kernel hw.NeighbourEntry) *entry {
	for _, e := range t[kernel.IP] {
		if e.Interface == kernel.Interface {
			return e
		}
	}
	return nil
}

// update copies one of the kernel's entries. It returns the copy if that is new, or has changed in
// a way that calls for a review. Otherwise it returns nil.
func (t table) update(kernel hw.NeighbourEntry) *entry {
	e := t.find(kernel)
	isEmpty := !kernel.HasAddr() && !kernel.Supplied
	if isEmpty || !wire.UsableIP(kernel.IP) {
		t.remove(e)
		return nil
	}
	if e == nil {
		e = &entry{reviewAt: mono.Never}
		t[kernel.IP] = append(t[kernel.IP], e)
	}
	isUnchanged := e.Addr.Same(kernel.Addr) && e.Permanent == kernel.Permanent
	if kernel.Supplied {
		isUnchanged = e.NeighbourEntry == kernel
	}
	e.NeighbourEntry = kernel
	if isUnchanged {
		return nil
	}
	e.changedAt = mono.Now()
	return e
}

// replace makes the table match a list of all the kernel's entries. It returns those that update would.
func (t table) replace(all []hw.NeighbourEntry) (changed []*entry) {
	listed := map[*entry]bool{}
	for _, kernel := range all {
		if e := t.update(kernel); e != nil {
			changed = append(changed, e)
		}
		listed[t.find(kernel)] = true
	}
	for _, entries := range t {
		for _, e := range slices.Clone(entries) {
			if !listed[e] {
				t.remove(e)
			}
		}
	}
	return changed
}

// countSupplied returns the number of Supplied entries.
func (t table) countSupplied() int {
	count := 0
	for _, entries := range t {
		for _, e := range entries {
			if e.Supplied {
				count++
			}
		}
	}
	return count
}

// remove takes an entry out of the table. The entry may be nil.
func (t table) remove(e *entry) {
	if e == nil {
		return
	}
	e.Addr = hw.Addr{}
	e.Supplied = false
	t[e.IP] = slices.DeleteFunc(t[e.IP], func(other *entry) bool { return other == e })
	if len(t[e.IP]) == 0 {
		delete(t, e.IP)
	}
}
