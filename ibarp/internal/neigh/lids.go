package neigh

import (
	"iter"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// maxLIDHolders is passed only by mistake, and then those that are found tell as much as all.
	maxLIDHolders = 64
	maxLMC        = 7
)

// A lidIndex leads to the first endpoint that has each LID, or had it last, and that to the
// next: separate rails repeat them. An SM gives them out densely, so it is a table in pages.
type lidIndex [256]*[256]*Endpoint

func (x *lidIndex) first(lid hw.LID) **Endpoint {
	if x[lid>>8] == nil {
		x[lid>>8] = new([256]*Endpoint)
	}
	return &x[lid>>8][lid&0xff]
}

func (x *lidIndex) holders(lid hw.LID) func(yield func(*Endpoint) bool) {
	return func(yield func(*Endpoint) bool) {
		for ep := *x.first(lid); ep != nil && yield(ep); {
			ep = ep.nextWithLID
		}
	}
}

// set gives an endpoint the LID that it is served with. With none, its last is remembered.
func (x *lidIndex) set(ep *Endpoint, lid hw.LID) {
	if ep.LID = lid; lid != 0 {
		x.remember(ep, lid)
	}
}

// remember files an endpoint under a LID, or under none.
func (x *lidIndex) remember(ep *Endpoint, lid hw.LID) {
	if ep.LastLID == lid {
		return
	}
	for at := x.first(ep.LastLID); *at != nil; at = &(*at).nextWithLID {
		if *at == ep {
			*at = ep.nextWithLID
			break
		}
	}
	ep.LastLID, ep.nextWithLID = lid, nil
	for at, n := x.first(lid), 0; lid != 0 && n < maxLIDHolders; at, n = &(*at).nextWithLID, n+1 {
		if *at == nil {
			*at = ep
			break
		}
	}
}

// WithLID yields the endpoints that have a LID among theirs, or had it last. A port
// that does not advertise its LMC is taken to have usual.
func (x *Index) WithLID(lid hw.LID, usual uint8) iter.Seq[*Endpoint] {
	return func(yield func(*Endpoint) bool) {
		for other := lid >> maxLMC << maxLMC; other>>maxLMC == lid>>maxLMC && other.IsUnicast() || other == 0; other++ {
			for ep := range x.lids.holders(other) {
				lmc := usual
				if ep.Listed {
					lmc = ep.Traits().LMC
				}
				if other>>lmc == lid>>lmc && !ep.Traits().Guest && !yield(ep) {
					return
				}
			}
		}
	}
}
