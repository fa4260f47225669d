package paths

import (
	"cmp"
	"errors"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// backoff is about how long the SA is left alone after a failure.
	backoff    = time.Second
	maxFetches = 16384
	// queryLifetime is how long a host waits for the SA.
	queryLifetime = 10 * time.Second
)

// A Fetch is a query in flight.
type Fetch struct {
	Table   *Table
	Query   hw.PathQuery
	Dest    Dest
	peer    Peer
	started mono.Time
}

// Work lists the queries to put to the SA, and those whose answer is no longer wanted.
type Work struct{ Start, Cancel []*Fetch }

// fetch returns the query for a path, starting it if need be, or nil while the SA
// is being left alone.
func (t *Table) fetch(now mono.Time, to Peer) *Fetch {
	if t.fetches[to.Dest] == nil && now >= t.retryAt && len(t.fetches) < maxFetches && t.declinedWith(now, to.Dest) == nil {
		t.fetches[to.Dest] = &Fetch{t, hw.PathQuery{Port: t.Port, SGID: t.SGID, DGID: to.GID, PKey: to.PKey}, to.Dest, to, now}
		t.work.Start = append(t.work.Start, t.fetches[to.Dest])
	}
	if !t.isOpen(t.trial) {
		t.trial = t.fetches[to.Dest]
	}
	return t.fetches[to.Dest]
}

func (t *Table) isOpen(f *Fetch) bool { return f != nil && t.fetches[f.Dest] == f }

// declinedWith returns the error with which the SA has just declined a query for a path, or nil.
func (t *Table) declinedWith(now mono.Time, to Dest) error {
	if now >= t.declinedUntil {
		return nil
	}
	return t.declined[to]
}

// Cancel gives up the query for a path, if there is one.
func (t *Table) Cancel(to Dest) {
	if f := t.fetches[to]; f != nil {
		delete(t.fetches, to)
		t.work.Cancel = append(t.work.Cancel, f)
	}
}

func (t *Table) cancelAll() {
	for dest := range t.fetches {
		t.Cancel(dest)
	}
}

// Drop ends a Fetch that has no outcome. If its peer is gone, that no longer speaks against deriving.
func (t *Table) Drop(f *Fetch, peerIsGone bool) {
	if t.fetches[f.Dest] == f {
		delete(t.fetches, f.Dest)
	}
	if peerIsGone {
		t.dismiss(f.Dest, nil)
	}
}

// News is what an answer of the SA has shown.
type News struct {
	// Stored is false if the query failed, or a change has overtaken it.
	Stored, Refused bool
	// Moved is set if the LID is not the one that we knew.
	Moved bool
	// Mismatch is set if the answer has put an end to deriving.
	Mismatch bool
	// Uneven is set if the subnet should hear that paths differ.
	Uneven bool
	// Declined is why the SA has given neither this path nor "no records".
	Declined               error
	FellSilent, SpokeAgain bool
	// SilentUntil is how long an SA that speaks again is known to have been away.
	SilentUntil mono.Time
}

// Answered takes the outcome of a Fetch. peer is its Dest as that is known by now.
func (t *Table) Answered(now mono.Time, f *Fetch, peer Peer, p hw.Path, err error) (news News) {
	if t.fetches[f.Dest] != f {
		return news
	}
	delete(t.fetches, f.Dest)
	news.Refused = errors.Is(err, hw.ErrNoPath)
	if err != nil && !news.Refused {
		return t.failed(now, f, err)
	}
	news.SpokeAgain = errors.Is(t.failure, hw.ErrSASilent)
	if news.SpokeAgain {
		t.Doubted = max(t.Doubted, t.failingSince) // an SA that was away may be a new one
		news.SilentUntil = min(now, t.retryAt.Add(queryLifetime))
	}
	t.failure, t.failingSince, t.retryAt = nil, 0, 0
	t.measure(now, now.Sub(f.started))

	answer := path{confirmed: f.started}
	if !news.Refused {
		answer.dlid, answer.traits = p.DLID, traitsOf(p)
		news.Moved = !peer.Has(p.DLID) && (peer.LID != 0 || !peer.isSame(cmp.Or(t.paths.get(f.Dest).dlid, p.DLID), p.DLID))
	}
	switch {
	case news.Moved:
		t.lidMoved = max(t.lidMoved, f.started)
		t.endAgreement() // LIDs that are advertised may be as old as this one was
	case news.Refused || !peer.Derivable:
		t.dismiss(f.Dest, nil)
	default:
		news.Mismatch = t.verify(peer, answer, t.paths.get(f.Dest))
	}
	t.paths.put(f.Dest, answer)
	news.Stored, news.Uneven = true, t.shouldTell(now)
	return news
}

// failed blames the SA only if it has answered nothing else meanwhile.
func (t *Table) failed(now mono.Time, f *Fetch, err error) (news News) {
	if errors.Is(err, hw.ErrSADeclined) {
		if now >= t.declinedUntil {
			t.declined, t.declinedUntil = map[Dest]error{}, now.Add(refusalMemory)
		}
		t.declined[f.Dest] = err
		return News{Declined: err}
	}
	if errors.Is(err, hw.ErrSASilent) && t.answeredAt > f.started {
		return news
	}
	if t.failure == nil {
		t.failingSince, news.FellSilent = f.started, errors.Is(err, hw.ErrSASilent)
	}
	t.failure, t.retryAt = err, now.Add(mono.Jitter(backoff))
	return news
}

func (t *Table) measure(now mono.Time, took time.Duration) {
	t.answeredAt, t.lastTook = now, took
	t.RoundTrip = cmp.Or(t.RoundTrip, took)
	t.RoundTrip += (took - t.RoundTrip) / 8
	if t.RoundTrip >= slowRoundTrip {
		t.slowUntil = now.Add(slowMemory)
	}
}
