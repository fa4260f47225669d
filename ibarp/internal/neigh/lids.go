package neigh

import (
	"iter"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
)

const (
	// maxLIDHolders bounds one LID's list. Only a broken fabric has more, and those that fit then tell enough.
	maxLIDHolders = 64
	// maxLMC lets a port have 128 LIDs.
	maxLMC = 7
)

// A lidIndex leads to the first endpoint that has each LID, or had it last, and that endpoint
// to the next. Separate rails repeat LIDs. An SM gives them out densely, so this is a table in pages.
type lidIndex [256]*[256]*Endpoint

// head returns the start of a LID's list.
func (x *lidIndex) head(lid hw.LID) **Endpoint {
	page, offset := lid>>8, lid&0xff
	if x[page] == nil {
		x[page] = new([256]*Endpoint)
	}
	return &x[page][offset]
}

func (x *lidIndex) holders(lid hw.LID) iter.Seq[*Endpoint] {
	return func(yield func(*Endpoint) bool) {
		for ep := *x.head(lid); ep != nil; ep = ep.nextWithLID {
			if !yield(ep) {
				return
			}
		}
	}
}

// set gives an endpoint the LID that it is served with. If that is zero, its last LID is still remembered.
func (x *lidIndex) set(ep *Endpoint, lid hw.LID) {
	ep.LID = lid
	if lid != 0 {
		x.remember(ep, lid)
	}
}

// remember files an endpoint under a LID, or for zero under none.
func (x *lidIndex) remember(ep *Endpoint, lid hw.LID) {
	if ep.LastLID == lid {
		return
	}
	x.unlink(ep)
	ep.LastLID = lid
	if lid != 0 {
		x.link(ep)
	}
}

func (x *lidIndex) link(ep *Endpoint) {
	place := x.head(ep.LastLID)
	for range maxLIDHolders {
		if *place == nil {
			*place = ep
			return
		}
		place = &(*place).nextWithLID
	}
}

func (x *lidIndex) unlink(ep *Endpoint) {
	for place := x.head(ep.LastLID); *place != nil; place = &(*place).nextWithLID {
		if *place == ep {
			*place = ep.nextWithLID
			break
		}
	}
	ep.nextWithLID = nil
}

// HadLID reports whether a LID is among those that the endpoint has, or had last.
// A port that does not advertise its LMC is taken to have usualLMC.
func (ep *Endpoint) HadLID(lid hw.LID, usualLMC uint8) bool {
	lmc := usualLMC
	if ep.Listed {
		lmc = ep.Traits().LMC
	}
	return ep.LastLID != 0 && ep.LastLID.SamePort(lid, lmc)
}

// WithLID returns the endpoints that HadLID. It leaves out guests on another node's port.
func (x *Index) WithLID(lid hw.LID, usualLMC uint8) []*Endpoint {
	var found []*Endpoint
	// A port is filed under one of its LIDs, which may be any in the widest block that a port can have.
	blockStart := lid >> maxLMC << maxLMC
	for offset := range hw.LID(1 << maxLMC) {
		for ep := range x.lids.holders(blockStart + offset) {
			if ep.HadLID(lid, usualLMC) && !ep.Traits().Guest {
				found = append(found, ep)
			}
		}
	}
	return found
}

// SharesLID reports whether another port that a link reaches has the endpoint's LID, as
// virtual functions may. Only the SA knows what then tells them apart.
func (x *Index) SharesLID(ep *Endpoint, l *self.Link) bool {
	for other := range x.lids.holders(ep.LID) {
		hasItToo := other.LID == ep.LID && other.Port() != ep.Port()
		if hasItToo && other.Live() && other.Contact(l).Reaches() {
			return true
		}
	}
	return ep.LID == l.Port.LID
}
