package takeover

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
)

// renewal leaves a restart most of a copy's lifetime.
const renewal = hw.CopyLifetime / 10

// A Fabric is the part of a linux.Host that a Keeper sends through.
type Fabric interface {
	hw.Link
	hw.Neighbours
	QueryLID(ctx context.Context, from hw.PortID, lid hw.LID) (hw.NodeRecord, error)
	Advertise(from hw.InterfaceID, ip netip.Addr, holder hw.Addr) error
	IsLocal(addr hw.Addr) bool
}

// A Kernel holds the copies, as linux.Copier does.
type Kernel interface {
	Keep(interfaces []hw.Interface, wanted []hw.Copy) (refused []hw.Copy, err error)
}

// A Keeper observes a host, and carries out the plans. Until it is given a Kernel
// it changes nothing, and sends nothing.
type Keeper struct {
	fabric Fabric
	log    *slog.Logger
	awake  chan struct{}

	mu       sync.Mutex
	planner  planner
	kernel   Kernel // the last that it was given
	managers map[hw.PortID]*inquiry

	// Run alone uses these.
	untidy    bool // the kernel may hold copies
	logged    map[ipOf]IPStatus
	complain  rate.Sometimes
	inquiries sync.WaitGroup
}

type ipOf struct {
	ip   netip.Addr
	home string
}

// NewKeeper returns one that is off.
func NewKeeper(fabric Fabric, log *slog.Logger) *Keeper {
	return &Keeper{fabric: fabric, log: log, awake: make(chan struct{}, 1), complain: rate.Sometimes{Interval: time.Minute}}
}

// Use turns takeover on, or with nil off, which removes the copies.
func (k *Keeper) Use(kernel Kernel) {
	k.tell(func(time.Time) bool {
		if kernel == nil {
			k.planner.setMode(off)
		} else {
			k.kernel = kernel
			k.planner.setMode(on)
		}
		return true
	})
}

// Status says where each of the host's IPs is, and where it could go.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.planner.status(time.Now())
}

// InterfacesChanged implements hw.Observer.
func (k *Keeper) InterfacesChanged(interfaces []hw.Interface) {
	k.tell(func(now time.Time) bool {
		k.planner.setInterfaces(now, interfaces)
		k.reviewManagers()
		return true
	})
}

// Received implements hw.Observer.
func (k *Keeper) Received(p hw.Packet) {
	if sender, ip, ok := senderOf(p.ARP); ok {
		k.hear(p.Interface, sender, ip)
	}
}

// NeighbourAnswered implements hw.Observer.
func (k *Keeper) NeighbourAnswered(n hw.Neighbour) { k.hear(n.Interface, n.Addr, n.IP) }

func (k *Keeper) hear(by hw.InterfaceID, sender hw.Addr, claimed netip.Addr) {
	if k.fabric.IsLocal(sender) {
		claimed = netip.Addr{} // under arp_ignore=0, even a port that we do not use answers for our IPs
	}
	k.tell(func(now time.Time) bool { return k.planner.hear(now, by, sender, claimed) })
}

func (k *Keeper) tell(event func(now time.Time) (isNews bool)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if event(time.Now()) {
		select {
		case k.awake <- struct{}{}:
		default:
		}
	}
}

// Run works until ctx ends. It then leaves the copies, freshly renewed, to the next process or to expire.
func (k *Keeper) Run(ctx context.Context) {
	defer k.inquiries.Wait()
	for ctx.Err() == nil {
		var alarm <-chan time.Time
		if due := k.step(ctx); !due.IsZero() {
			alarm = time.After(max(time.Until(due), time.Microsecond))
		}
		select {
		case <-ctx.Done():
		case <-k.awake:
		case <-alarm:
		}
	}
	k.tell(func(time.Time) bool {
		if k.planner.mode == on {
			k.planner.setMode(leaving)
		}
		return false
	})
	k.step(ctx)
}

func (k *Keeper) step(ctx context.Context) (due time.Time) {
	k.mu.Lock()
	now, kernel := time.Now(), k.kernel
	plan := k.planner.step(now)
	var interfaces []hw.Interface
	for _, l := range k.planner.links {
		interfaces = append(interfaces, l.Interface)
		k.untidy = k.untidy || len(l.Copies) > 0 && k.planner.mode != off
	}
	if k.planner.mode == on {
		k.askForManagers(ctx)
	}
	k.mu.Unlock()

	var refused []hw.Copy
	if k.untidy || len(plan.copies) > 0 {
		refused = k.keep(kernel, interfaces, plan.copies)
	}
	if k.untidy {
		plan.wakeAt(now.Add(renewal))
	}
	for _, n := range plan.announcements {
		if !slices.ContainsFunc(refused, func(cp hw.Copy) bool { return cp.Prefix.Addr() == n.ip }) {
			k.announce(n)
		}
	}
	for _, n := range plan.probes {
		k.probe(n)
	}
	k.logChanges()
	return plan.due
}

func (k *Keeper) keep(kernel Kernel, interfaces []hw.Interface, copies []hw.Copy) (refused []hw.Copy) {
	refused, err := kernel.Keep(interfaces, copies)
	if k.untidy = err != nil || len(copies) > 0; err != nil {
		k.complain.Do(func() { k.log.Error("takeover: " + err.Error()) })
	}
	for _, cp := range refused {
		k.tell(func(now time.Time) bool {
			k.planner.refused(now, cp)
			return true
		})
	}
	return refused
}

// announce and probe ignore failures: the host counts them, and both are repeated.
func (k *Keeper) announce(n notice) {
	if n.ip.Is4() {
		_ = k.fabric.Send(n.from.ID, n.from.Broadcast, arpAnnouncement(n.holder, n.ip))
	} else {
		_ = k.fabric.Advertise(n.from.ID, n.ip, n.holder)
	}
}

func (k *Keeper) probe(n notice) {
	if n.ip.Is4() {
		_ = k.fabric.Send(n.from.ID, n.from.Broadcast, arpProbe(n.holder, n.ip))
	} else {
		_ = k.fabric.Solicit(n.from.ID, n.ip)
	}
}

func (k *Keeper) logChanges() {
	logged := map[ipOf]IPStatus{}
	for _, ip := range k.Status().IPs {
		id := ipOf{ip.IP, ip.Interface}
		old, known := k.logged[id]
		switch {
		case ip.State == Moving:
			ip = old
		case ip.State == old.State && ip.MovedTo == old.MovedTo:
		case ip.State != Home:
			k.log.Warn(ip.logLine())
		case known && old.State != "":
			k.log.Info(ip.logLine())
		}
		logged[id] = ip
	}
	k.logged = logged
}
