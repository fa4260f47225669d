package neigh

import "github.com/ibarp/coredns-ibarp/hw"

// maxLIDHolders is passed only by mistake, and then those that are found tell as much as all.
const maxLIDHolders = 64

// A lidIndex leads to the first endpoint that advertises each LID, and that to the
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

// set gives an endpoint a LID, or none.
func (x *lidIndex) set(ep *Endpoint, lid hw.LID) {
	if ep.LID == lid {
		return
	}
	for at := x.first(ep.LID); *at != nil; at = &(*at).nextWithLID {
		if *at == ep {
			*at = ep.nextWithLID
			break
		}
	}
	ep.LID, ep.nextWithLID = lid, nil
	for at, n := x.first(lid), 0; lid != 0 && n < maxLIDHolders; at, n = &(*at).nextWithLID, n+1 {
		if *at == nil {
			*at = ep
			break
		}
	}
}
