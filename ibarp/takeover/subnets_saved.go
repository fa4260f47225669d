package takeover

import (
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

const (
	pairingsFile    = "takeover-pairs.json"
	pairingsVersion = 1
	// maxPairings limits the file, which also keeps the pairings of ports that are absent.
	// A host with 16 ports in one subnet has 120 for each partition.
	maxPairings = 4096
	// smPatience is how long a port keeps its pairings while it is up and its SA has not named the SM.
	smPatience = 2 * time.Minute
)

// A pairing says that two of this host's ports were last in one subnet and partition. Pairings are
// saved in the state folder, because no packet can show where a port belongs that is dead at the start.
type pairing struct {
	// Ports has the lower GUID first.
	Ports     [2]hw.GUID `json:"ports"`
	Partition hw.PKey    `json:"partition"`
	// SM is the port that ran their SM. A cable may have been moved while no server ran,
	// so a pairing is trusted only once the working port has found this SM again.
	SM hw.GUID `json:"sm"`
}

func pairingOf(a, b *link, sm hw.GUID) pairing {
	portA := a.Addr.GID.GUID()
	portB := b.Addr.GID.GUID()
	return pairing{Ports: [2]hw.GUID{min(portA, portB), max(portA, portB)}, Partition: a.partition(), SM: sm}
}

func (pair pairing) includes(l *link) bool {
	return pair.Partition == l.partition() && slices.Contains(pair.Ports[:], l.Addr.GID.GUID())
}

// updatePairings places dead links by the pairings, and then brings the pairings up to date.
func (p *planner) updatePairings(plan *plan) {
	for _, l := range p.links {
		if l.Up() {
			plan.stepAt(l.since.Add(smPatience))
		} else if !l.location.known {
			p.placeByPairing(l)
		}
	}

	pairings := p.presentPairings()
	for _, old := range p.pairings {
		if !slices.Contains(pairings, old) && !p.contradicts(plan.now, old) {
			pairings = append(pairings, old)
		}
	}
	p.pairings = pairings[:min(len(pairings), maxPairings)]
}

// placeByPairing joins a dead link to the subnet of a working link that it was paired with.
func (p *planner) placeByPairing(dead *link) {
	for _, working := range p.links {
		if !working.Up() || working.partition() != dead.partition() {
			continue
		}
		sm := working.subnet().root().sm
		if sm != 0 && slices.Contains(p.pairings, pairingOf(dead, working, sm)) {
			dead.subnet().join(working.subnet())
			dead.noteSM(sm)
			return
		}
	}
}

// presentPairings returns a pairing for every two ports that are known to share a subnet and its SM.
func (p *planner) presentPairings() []pairing {
	var pairings []pairing
	for i, a := range p.links {
		sm := a.subnet().root().sm
		for _, b := range p.links[i+1:] {
			if sm == 0 || a.Addr.GID == b.Addr.GID || !a.subnet().is(b.subnet()) {
				continue
			}
			if pair := pairingOf(a, b, sm); !slices.Contains(pairings, pair) {
				pairings = append(pairings, pair)
			}
		}
	}
	return pairings
}

// contradicts reports whether one of a pairing's ports may since have been in another subnet.
func (p *planner) contradicts(now time.Time, pair pairing) bool {
	for _, l := range p.links {
		if !pair.includes(l) {
			continue
		}
		sm := l.subnet().root().sm
		unseen := !l.Up() && !l.location.known
		awaitsSM := l.Up() && sm == 0 && now.Sub(l.since) < smPatience
		if sm != pair.SM && !unseen && !awaitsSM {
			return true
		}
	}
	return false
}

// A pairingStore keeps the planner's pairings in the state folder. Only Keeper.Run uses it.
type pairingStore struct {
	file   state.File[[]pairing]
	loaded bool
	saved  []pairing
}

func newPairingStore(folder *state.Folder) pairingStore {
	return pairingStore{file: state.NewFile[[]pairing](folder, pairingsFile, pairingsVersion)}
}

// loadPairings reads the file when takeover is first on and has links. A server that stands
// by has no links, and so reads what the other server has saved last.
func (k *Keeper) loadPairings() {
	k.mu.Lock()
	needed := !k.store.loaded && k.planner.mode == on && len(k.planner.links) > 0
	k.mu.Unlock()
	if !needed {
		return
	}
	k.store.saved = k.store.file.Load()
	k.store.loaded = true

	k.mu.Lock()
	defer k.mu.Unlock()
	k.planner.pairings = k.store.saved
}

// savePairings saves the pairings if they have changed. It does not wait for the disk. The caller holds k.mu.
func (k *Keeper) savePairings() {
	if k.store.loaded && !slices.Equal(k.planner.pairings, k.store.saved) {
		k.store.saved = k.planner.pairings
		k.store.file.Save(k.store.saved)
	}
}
