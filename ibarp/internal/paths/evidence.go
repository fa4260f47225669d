package paths

import (
	"time"

	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A port that derives of its own accord has seen only a few of the SA's answers. So it
// also asks for peers at random, and all hosts share what speaks against deriving.

const (
	randomSamples = 8
	// unevenMemory is how long a node's word holds that paths differ.
	unevenMemory = time.Minute
)

// sampling reports whether a template still waits for answers for peers that were picked at
// random. Lookups tend to go in the order of the racks, and a QoS policy by them.
func (t *Table) sampling(now mono.Time, like *template, to Peer) bool {
	if like.samples == nil && t.mode == WhenSlow && t.Peers != nil {
		like.samples = []*Fetch{}
		for peer := range t.Peers {
			if peer.class() == to.class() && t.fetches[peer.Dest] == nil && t.paths.get(peer.Dest).confirmed == 0 {
				like.samples = append(like.samples, t.fetch(now, peer))
			}
			if len(like.samples) == randomSamples {
				break
			}
		}
	}
	waits := false
	for _, f := range like.samples {
		if t.isOpen(f) {
			like.fetch, waits = f, true
		}
	}
	return waits
}

// HeardPathsDiffer takes another node's word that its paths differ. It reports whether that ends deriving.
func (t *Table) HeardPathsDiffer(now mono.Time) bool {
	was := t.wanted(now)
	t.toldUntil, t.retellAt = now.Add(unevenMemory), now.Add(unevenMemory/2)
	return was && !t.wanted(now)
}

// shouldTell reports whether the subnet is due to hear that our paths differ.
func (t *Table) shouldTell(now mono.Time) bool {
	if now < t.retellAt || !t.uneven() {
		return false
	}
	if t.retellAt != 0 {
		t.askOutliers(now) // or an old difference could be told for ever
	}
	t.retellAt = now.Add(unevenMemory / 2)
	return true
}
