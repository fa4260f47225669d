package sim

import (
	"cmp"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A Rail is one subnet, with its own SM and SA. No packet crosses between rails.
type Rail struct {
	fabric      *Fabric
	prefix      uint64
	ports       map[hw.GUID]*Port
	lastLID     hw.LID
	smLID       hw.LID
	restarts    uint32
	restartedAt time.Time
	// kernelPaths has when each kernel gets its path from one port to another, or is nil if none needs one.
	kernelPaths map[[2]*Port]time.Time
	saSilent    bool
	saDelay     time.Duration
	queries     int
	// saTurn is the SA's time for one query, and saFreeAt when it will have served all so far.
	saTurn   time.Duration
	saFreeAt time.Time
}

// AddRail adds a subnet with a GID prefix, or hw.DefaultPrefix for zero. Rails
// may repeat a prefix, and each numbers its LIDs from 1.
func (f *Fabric) AddRail(prefix uint64) *Rail {
	return &Rail{fabric: f, prefix: cmp.Or(prefix, hw.DefaultPrefix), ports: map[hw.GUID]*Port{}, smLID: hw.MaxLID}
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
	r.restarts, r.restartedAt = r.restarts+1, time.Now()
	clear(r.kernelPaths)
}

// RequirePaths makes each kernel hold unicast, its ARP replies included, until the SA
// has given it a path to that port, as IPoIB does. An SM restart takes those paths away.
func (r *Rail) RequirePaths() {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.kernelPaths = map[[2]*Port]time.Time{}
}

// SilenceSA makes the SA ignore queries, or answer them again. No host is told.
func (r *Rail) SilenceSA(silent bool) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.saSilent = silent
}

// DelaySA makes the SA's answers, which are settled when a query is sent, take this much longer.
func (r *Rail) DelaySA(d time.Duration) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.saDelay = d
}

// LimitSA makes the SA serve so many queries a second, in order, and drop those that
// find it 10 s behind, as OpenSM does. Zero means no limit.
func (r *Rail) LimitSA(perSecond int) {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	r.saTurn = 0
	if perSecond > 0 {
		r.saTurn = time.Second / time.Duration(perSecond)
	}
}

// Queries returns the number of datagrams that have reached the SA, answered or not.
func (r *Rail) Queries() int {
	r.fabric.mu.Lock()
	defer r.fabric.mu.Unlock()
	return r.queries
}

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
