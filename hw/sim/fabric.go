package sim

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"
)

// A Fabric is a set of rails and the hosts on them.
type Fabric struct {
	// mu guards the fabric and all its rails, hosts, ports and interfaces.
	mu         sync.Mutex
	random     *rand.Rand
	conditions Conditions
	counts     Counts
	// ports counts the ports that have been added.
	ports int
	// holders has, for each IP, the interfaces that have it or are its proxy.
	holders map[ipKey][]*Interface
	watched []*Host
	// keepsNeighbours is set by KeepNeighbours.
	keepsNeighbours bool
	// Senders read taps without the lock, so the slice is replaced and never changed in place.
	taps []*func(Frame)
}

// An ipKey is a netip.Addr without the pointer that the garbage collector would follow.
type ipKey [16]byte

func keyOf(ip netip.Addr) ipKey { return ip.As16() }

func (f *Fabric) addHolder(ip netip.Addr, i *Interface) {
	key := keyOf(ip)
	f.holders[key] = append(f.holders[key], i)
}

func (f *Fabric) removeHolder(ip netip.Addr, i *Interface) {
	key := keyOf(ip)
	f.holders[key] = without(f.holders[key], i)
	if len(f.holders[key]) == 0 {
		delete(f.holders, key)
	}
}

// New returns an empty fabric with no faults. The seed decides which packets are
// lost, doubled or delayed under later Conditions.
func New(seed uint64) *Fabric {
	return &Fabric{random: rand.New(rand.NewPCG(seed, 0)), holders: map[ipKey][]*Interface{}}
}

// Conditions say how well the fabric carries packets. The zero value is perfect.
type Conditions struct {
	// Loss and Duplication are chances from 0 to 1, drawn for each receiver.
	Loss, Duplication float64
	// Delay is the time that a packet takes.
	Delay time.Duration
	// Jitter adds up to this much to each delay, and so reorders packets.
	Jitter time.Duration
	// ReadTime is how long a watcher takes to read one packet.
	ReadTime time.Duration
	// Queue is the most packets that wait for one watcher; more are dropped.
	// Zero means DefaultQueue.
	Queue int
}

// DefaultQueue bounds a watcher's queue where Conditions do not.
const DefaultQueue = 65536

// SetConditions applies to the packets that are sent from now on.
func (f *Fabric) SetConditions(c Conditions) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.conditions = c
}

// Counts are a fabric's totals since it was made.
type Counts struct {
	// Unicast, Broadcast and Multicast count ARP packets sent, those of kernels included.
	Unicast, Broadcast, Multicast int
	// Solicitations counts IPv6 neighbour solicitations.
	Solicitations int
	// Queued, Lost and Overflowed count a packet once for each receiver. It has reached
	// the watcher's queue, been lost to Conditions.Loss, or found the queue full.
	Queued, Lost, Overflowed int
}

// Sent returns the number of ARP packets sent.
func (c Counts) Sent() int { return c.Unicast + c.Broadcast + c.Multicast }

// Counts returns the totals so far.
func (f *Fabric) Counts() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}

// arrivals decides when a packet that leaves at a given time reaches one receiver.
// It arrives never, once or twice, and copies says how many of the times count.
func (f *Fabric) arrivals(left time.Time) (times [2]time.Time, copies int) {
	if f.chance(f.conditions.Loss) {
		f.counts.Lost++
		return times, 0
	}
	copies = 1
	if f.chance(f.conditions.Duplication) {
		copies = 2
	}
	for i := range copies {
		times[i] = left.Add(f.conditions.Delay)
		if jitter := f.conditions.Jitter; jitter > 0 {
			times[i] = times[i].Add(time.Duration(f.random.Int64N(int64(jitter))))
		}
	}
	return times, copies
}

// firstArrival is arrivals for a receiver that ignores duplicates. It returns false if the packet is lost.
func (f *Fabric) firstArrival(left time.Time) (time.Time, bool) {
	times, copies := f.arrivals(left)
	return times[0], copies > 0
}

func (f *Fabric) chance(p float64) bool { return p > 0 && f.random.Float64() < p }
