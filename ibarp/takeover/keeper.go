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
	"github.com/ibarp/coredns-ibarp/internal/state"
)

// A Fabric is the part of a linux.Host that a Keeper sends through.
type Fabric interface {
	hw.Link
	hw.Neighbours
	QueryLID(ctx context.Context, from hw.PortID, lid hw.LID) (hw.NodeRecord, error)
	Advertise(from hw.InterfaceID, ip netip.Addr, holder hw.Addr) error
	IsLocal(addr hw.Addr) bool
}

// A Kernel holds the copies. linux.Copier is the real one.
type Kernel interface {
	// Keep adds or renews the wanted copies, and removes any other. It returns those that it could not add.
	Keep(interfaces []hw.Interface, wanted []hw.Copy) (refused []hw.Copy, err error)
}

// A Keeper observes a host, and carries out the planner's decisions. It changes
// nothing and sends nothing until it is turned on.
type Keeper struct {
	fabric Fabric
	log    *slog.Logger
	awake  chan struct{}
	reader arpReader

	mu      sync.Mutex
	planner planner
	// kernel stays set when takeover is turned off, so that the copies can be removed.
	kernel    Kernel
	smQueries map[hw.PortID]*smQuery

	// Only Run uses the rest.
	// kernelCleared is set once the kernel has been called, which undoes what an earlier server left behind.
	kernelCleared bool
	// kernelHasCopies is set while the kernel may hold copies.
	kernelHasCopies bool
	kernelErrors    rate.Sometimes
	changes         changeLog
	store           pairingStore
	querying        sync.WaitGroup
}

// NewKeeper returns a Keeper that is off. It keeps in the folder which ports can stand in for each other.
func NewKeeper(fabric Fabric, folder *state.Folder, log *slog.Logger) *Keeper {
	return &Keeper{
		fabric:       fabric,
		log:          log,
		awake:        make(chan struct{}, 1),
		smQueries:    map[hw.PortID]*smQuery{},
		kernelErrors: rate.Sometimes{Interval: time.Minute},
		changes:      changeLog{log: log},
		store:        newPairingStore(folder),
	}
}

// TurnOn turns takeover on, or changes its policy. Copies that the policy does not allow are removed.
func (k *Keeper) TurnOn(kernel Kernel, policy Policy) {
	k.change(func() {
		k.kernel = kernel
		k.planner.mode = on
		k.planner.policy = policy
	})
}

// TurnOff turns takeover off, and removes the copies.
func (k *Keeper) TurnOff() {
	k.change(func() {
		k.planner.mode = off
		k.planner.policy = Policy{}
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
	k.change(func() {
		k.planner.setInterfaces(time.Now(), interfaces)
		k.reviewSMQueries()
	})
}

// Received implements hw.Observer.
func (k *Keeper) Received(p hw.Packet) {
	if heard, ok := k.reader.read(p); ok {
		k.hear(heard)
	}
}

// NeighbourAnswered implements hw.Observer. A solicitation is IPv6's probe.
func (k *Keeper) NeighbourAnswered(n hw.Neighbour) {
	k.hear(hearing{on: n.Interface, sender: n.Addr, ip: n.IP, answersProbe: true})
}

func (k *Keeper) hear(heard hearing) {
	if k.fabric.IsLocal(heard.sender) {
		// Under arp_ignore=0, even a port that the server does not use answers for this host's IPs.
		heard.ip = netip.Addr{}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	isNews := k.planner.hear(time.Now(), heard)
	if isNews {
		k.wake()
	}
}

// change makes a change under the lock, and has Run plan again.
func (k *Keeper) change(apply func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	apply()
	k.wake()
}

func (k *Keeper) wake() {
	select {
	case k.awake <- struct{}{}:
	default:
	}
}

// Run works until ctx ends. It then renews the copies once more, and leaves them
// for the next server to take over. If none comes, they expire.
func (k *Keeper) Run(ctx context.Context) {
	defer k.querying.Wait()
	for ctx.Err() == nil {
		var timer <-chan time.Time
		nextStep := k.step(ctx)
		if !nextStep.IsZero() {
			timer = time.After(time.Until(nextStep))
		}
		select {
		case <-ctx.Done():
		case <-k.awake:
		case <-timer:
		}
	}

	k.change(func() {
		if k.planner.mode == on {
			k.planner.mode = stopping
		}
	})
	k.step(ctx)
}

// step makes a plan and carries it out. It returns the time of the next step, or zero if none is due.
func (k *Keeper) step(ctx context.Context) time.Time {
	k.loadPairings()

	k.mu.Lock()
	plan := k.planner.step(time.Now())
	interfaces := k.planner.interfaces()
	kernel := k.kernel
	isOff := k.planner.mode == off
	if k.planner.mode == on {
		k.startSMQueries(ctx)
	}
	k.savePairings()
	k.mu.Unlock()

	var refused []hw.Copy
	hasNewWork := !isOff && k.kernelNeedsUpdate(interfaces, plan)
	if k.kernelHasCopies || hasNewWork {
		refused = k.updateKernel(kernel, interfaces, plan.copies)
	}
	if k.kernelHasCopies {
		plan.stepAt(plan.now.Add(renewInterval))
	}
	k.sendPackets(plan, refused)
	k.changes.update(k.Status())
	return plan.nextStep
}

// kernelNeedsUpdate reports whether there is a copy to make, or one of an earlier server to remove.
func (k *Keeper) kernelNeedsUpdate(interfaces []hw.Interface, plan *plan) bool {
	if len(interfaces) == 0 {
		return false
	}
	hasCopies := func(i hw.Interface) bool { return len(i.Copies) > 0 }
	return !k.kernelCleared || len(plan.copies) > 0 || slices.ContainsFunc(interfaces, hasCopies)
}

// updateKernel gives the kernel the wanted copies, and returns those that it has refused.
func (k *Keeper) updateKernel(kernel Kernel, interfaces []hw.Interface, wanted []hw.Copy) []hw.Copy {
	refused, err := kernel.Keep(interfaces, wanted)
	k.kernelCleared = true
	k.kernelHasCopies = len(wanted) > 0 || err != nil
	if err != nil {
		k.kernelErrors.Do(func() { k.log.Error("takeover: " + err.Error()) })
	}
	for _, cp := range refused {
		k.change(func() { k.planner.noteRefusal(time.Now(), cp) })
	}
	return refused
}

// sendPackets ignores failures. The host counts them, and every packet is repeated.
func (k *Keeper) sendPackets(plan *plan, refused []hw.Copy) {
	for _, p := range plan.announcements {
		isRefused := slices.ContainsFunc(refused, func(cp hw.Copy) bool { return cp.Prefix.Addr() == p.ip })
		if !isRefused {
			_ = k.sendAnnouncement(p)
		}
	}
	for _, p := range plan.probes {
		_ = k.sendProbe(p)
	}
}

func (k *Keeper) sendAnnouncement(p packet) error {
	if p.ip.Is4() {
		return k.fabric.Send(p.from.ID, p.from.Broadcast, arpAnnouncement(p.holder, p.ip))
	}
	return k.fabric.Advertise(p.from.ID, p.ip, p.holder)
}

func (k *Keeper) sendProbe(p packet) error {
	if p.ip.Is4() {
		return k.fabric.Send(p.from.ID, p.from.Broadcast, arpProbe(p.from.Addr, p.ip))
	}
	return k.fabric.Solicit(p.from.ID, p.ip)
}
