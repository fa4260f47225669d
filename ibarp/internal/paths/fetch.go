package paths

import (
	"errors"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// maxFetches is the most queries that one port has open.
const maxFetches = 16384

// A Fetch is a query that is on its way to the SA.
type Fetch struct {
	Table *Table
	Query hw.PathQuery
	Dest  Dest

	peer    Peer
	started mono.Time
}

// Work lists the queries to put to the SA, and those whose answer is no longer wanted.
type Work struct{ Start, Cancel []*Fetch }

// fetch returns the query for a path, and starts one if there is none. It returns nil while the SA is left alone.
func (t *Table) fetch(now mono.Time, to Peer) *Fetch {
	if open := t.fetches[to.Dest]; open != nil {
		return open
	}
	if !t.SA.MayAsk(now) || len(t.fetches) >= maxFetches || t.declinedWith(now, to.Dest) != nil {
		return nil
	}
	f := &Fetch{
		Table:   t,
		Query:   hw.PathQuery{Port: t.Port, SGID: t.SGID, DGID: to.GID, PKey: to.PKey},
		Dest:    to.Dest,
		peer:    to,
		started: now,
	}
	t.fetches[to.Dest] = f
	t.SA.Opened(now)
	t.work.Start = append(t.work.Start, f)
	return f
}

// TrySA finds out how the SA stands, by asking for the path from the port to itself.
func (t *Table) TrySA(now mono.Time, pkey hw.PKey) {
	if t.SA.NeedsTrial(now) {
		t.fetch(now, Peer{Dest: Dest{t.SGID, pkey.Partition()}, PKey: pkey})
	}
}

// Awaits reports whether the SA is being asked for a path.
func (t *Table) Awaits(to Dest) bool { return t.fetches[to] != nil }

func (t *Table) isOpen(f *Fetch) bool { return f != nil && t.fetches[f.Dest] == f }

func (t *Table) close(f *Fetch) {
	delete(t.fetches, f.Dest)
	t.SA.Closed()
}

// cancel gives up the query for a path, if there is one.
func (t *Table) cancel(to Dest) {
	if f := t.fetches[to]; f != nil {
		t.close(f)
		t.work.Cancel = append(t.work.Cancel, f)
	}
}

func (t *Table) cancelAll() {
	for dest := range t.fetches {
		t.cancel(dest)
	}
}

// Drop ends a query that has no outcome.
func (t *Table) Drop(f *Fetch) {
	if t.isOpen(f) {
		t.close(f)
	}
}

// PeerIsGone ends a query whose peer has left the cache. That peer no longer speaks against deriving.
func (t *Table) PeerIsGone(f *Fetch) {
	t.Drop(f)
	t.dismiss(f.Dest, nil)
}

// declinedWith returns the error with which the SA has just declined a query for a path, or nil.
func (t *Table) declinedWith(now mono.Time, to Dest) error {
	if now >= t.declinedUntil {
		return nil
	}
	return t.declined[to]
}

func (t *Table) noteDeclined(now mono.Time, to Dest, err error) {
	if now >= t.declinedUntil {
		t.declined = map[Dest]error{}
		t.declinedUntil = now.Add(timers.Refusal)
	}
	t.declined[to] = err
}

// News is what the outcome of a query has shown. It is zero if a change had overtaken the query.
type News struct {
	sahealth.News
	// Refused is set if the SA said "no records".
	Refused bool
	// Declined is the error of an SA that has given neither the path nor "no records".
	Declined error
	// Moved is set if the peer's LID is not the one that we knew.
	Moved bool
	// Mismatch is set if the answer has put an end to deriving.
	Mismatch bool
	// PathsDiffer is set if the subnet should hear that paths differ.
	PathsDiffer bool
}

// Answered takes the outcome of a query. The peer is its Dest as that is known by now.
func (t *Table) Answered(now mono.Time, f *Fetch, peer Peer, record hw.Path, err error) News {
	if !t.isOpen(f) {
		return News{}
	}
	t.close(f)
	news := News{News: t.SA.Record(now, f.started, err), Refused: errors.Is(err, hw.ErrNoPath)}
	if errors.Is(err, hw.ErrSADeclined) {
		t.noteDeclined(now, f.Dest, err)
		news.Declined = err
	}
	if !news.Answered {
		return news
	}
	if t.SA.RoundTrip >= slowRoundTrip {
		t.slowUntil = now.Add(slowMemory)
	}

	previous := t.paths.get(f.Dest)
	answer := path{confirmed: f.started}
	if !news.Refused {
		answer.dlid = record.DLID
		answer.traits = traitsOf(record)
		news.Moved = hasMoved(peer, previous, record.DLID)
	}
	switch {
	case news.Moved:
		t.lidMovedAt = max(t.lidMovedAt, f.started)
		t.endAgreement() // Other advertised LIDs may be as old as this one was.
	case news.Refused || !peer.Derivable:
		t.dismiss(f.Dest, nil)
	default:
		news.Mismatch = t.verify(peer, answer, previous)
	}
	t.paths.put(f.Dest, answer)
	news.PathsDiffer = t.shouldTell(now)
	return news
}

// hasMoved compares the SA's LID with the one that the peer advertises, or else with that of its previous path.
func hasMoved(peer Peer, previous path, lid hw.LID) bool {
	if peer.LID != 0 {
		return !peer.Has(lid)
	}
	return previous.exists() && !previous.dlid.SamePort(lid, peer.LMC)
}
