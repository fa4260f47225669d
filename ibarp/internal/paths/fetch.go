package paths

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// maxFetches is the most queries for single paths that one port has open.
const maxFetches = 16384

// A Kind says what a Fetch asks for.
type Kind uint8

const (
	// OnePath asks for the path to Dest. Its outcome goes to Table.Answered.
	OnePath Kind = iota
	// AllPaths asks for the SA's table of Dest's partition. Its outcome goes to Table.SATableAnswered.
	AllPaths
	// SubnetSize asks which of some LIDs are in use. Its outcome goes to Table.SizeAnswered.
	SubnetSize
)

// A Fetch is a query that is on its way to the SA.
type Fetch struct {
	Table *Table
	Kind  Kind
	// Query and Dest have a destination GID only for OnePath.
	Query hw.PathQuery
	Dest  Dest
	// LIDs is set for SubnetSize.
	LIDs []hw.LID

	started mono.Time
	// serial orders the fetches of a Table by their start.
	serial uint64
}

// Work lists the queries to put to the SA, and those whose answer is no longer wanted.
type Work struct{ Start, Cancel []*Fetch }

func (t *Table) start(now mono.Time, kind Kind, to Dest, pkey hw.PKey) *Fetch {
	t.lastSerial++
	f := &Fetch{
		Table:   t,
		Kind:    kind,
		Query:   hw.PathQuery{Port: t.Port, SGID: t.SGID, DGID: to.GID, PKey: pkey},
		Dest:    to,
		started: now,
		serial:  t.lastSerial,
	}
	t.work.Start = append(t.work.Start, f)
	return f
}

// fetch returns the query for a path, and starts one if there is none. It returns nil while the SA is left alone.
func (t *Table) fetch(now mono.Time, to Peer) *Fetch {
	if open := t.fetches[to.Dest]; open != nil {
		return open
	}
	if !t.SA.MayAsk(now) || len(t.fetches) >= maxFetches || t.refusals.of(now, to.Dest) != nil {
		return nil
	}
	f := t.start(now, OnePath, to.Dest, to.PKey)
	t.fetches[to.Dest] = f
	t.SA.Opened(now)
	t.noteDemand(now, to)
	return f
}

func (t *Table) itself(pkey hw.PKey) Peer {
	return Peer{Dest: Dest{t.SGID, pkey.Partition()}, PKey: pkey}
}

// TrySA finds out how the SA stands, by asking for the path from the port to itself.
func (t *Table) TrySA(now mono.Time, pkey hw.PKey) {
	if t.SA.NeedsTrial(now) {
		t.fetch(now, t.itself(pkey))
	}
}

// AskOwnMTU asks for the path from the port to itself, unless the present SM has answered that already.
// That path has the port's own MTU, which Linux does not show.
func (t *Table) AskOwnMTU(now mono.Time, pkey hw.PKey) {
	itself := t.itself(pkey)
	askedAt := t.paths.get(itself.Dest).confirmed
	if askedAt == 0 || askedAt < t.SA.SMRestartedAt {
		t.fetch(now, itself)
	}
}

// Awaits reports whether the SA is being asked for a path.
func (t *Table) Awaits(to Dest) bool { return t.fetches[to] != nil }

// isOpen takes nil for no query.
func (t *Table) isOpen(f *Fetch) bool {
	if f == nil {
		return false
	}
	if f.Kind == OnePath {
		return t.fetches[f.Dest] == f
	}
	p := t.Partitions.find(f.Dest.Partition)
	return p != nil && p.fetch == f
}

// close takes an open query.
func (t *Table) close(f *Fetch) {
	if f.Kind == OnePath {
		delete(t.fetches, f.Dest)
		t.SA.Closed()
		return
	}
	p := t.Partitions.find(f.Dest.Partition)
	p.fetch = nil
	p.changed = nil
}

// cancel gives up a query, if it is open.
func (t *Table) cancel(f *Fetch) {
	if t.isOpen(f) {
		t.close(f)
		t.work.Cancel = append(t.work.Cancel, f)
	}
}

func (t *Table) cancelAll() {
	for _, f := range t.openFetches() {
		t.cancel(f)
	}
	for _, p := range t.Partitions.all {
		t.cancel(p.fetch)
	}
}

// openFetches returns the open queries for single paths, oldest first.
func (t *Table) openFetches() []*Fetch {
	return slices.SortedFunc(maps.Values(t.fetches), func(a, b *Fetch) int { return cmp.Compare(a.serial, b.serial) })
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
	t.deriver.dismiss(f.Dest, nil)
}

// News is what the outcome of a query has shown. It is zero if a change had overtaken the query.
type News struct {
	sahealth.News
	// LID is the destination's, if the SA has given a path.
	LID hw.LID
	// Refused is set if the SA said "no records".
	Refused bool
	// Declined is the error of an SA that has given neither the path nor "no records".
	Declined error
	// Moved is set if the peer's LID is not the one that we knew.
	Moved bool
	// Mismatch is set if the answer has put an end to deriving.
	Mismatch bool
	// NoTable is the error of an SA that has not given its table. It is set only for the first such failure in a row.
	NoTable error
}

// Answered takes the outcome of a query for one path. The peer is its Dest as that is known by now.
func (t *Table) Answered(now mono.Time, f *Fetch, peer Peer, record hw.Path, err error) News {
	if !t.isOpen(f) {
		return News{}
	}
	t.close(f)
	health := t.SA.Record(now, f.started, err)
	if errors.Is(err, hw.ErrSADeclined) {
		t.refusals.add(now, f.Dest, err)
		return News{News: health, Declined: err}
	}
	if !health.Answered {
		return News{News: health}
	}

	answer := path{confirmed: f.started}
	if err == nil {
		answer.dlid = record.DLID
		answer.traits = traitsOf(record)
	}
	news := t.accept(peer, answer)
	news.News = health
	return news
}

// accept keeps the SA's answer for a peer, whether it came singly or in a table.
func (t *Table) accept(peer Peer, answer path) News {
	previous := t.paths.get(peer.Dest)
	t.paths.put(peer.Dest, answer)

	news := News{LID: answer.dlid, Refused: answer.isRefusal(), Moved: hasMoved(peer, previous, answer)}
	switch {
	case news.Moved:
		t.lidMovedAt = max(t.lidMovedAt, answer.confirmed)
		t.deriver.forgetAnswers() // Other advertised LIDs may be as old as this one was.
	case answer.exists() && t.mayDerive(peer):
		news.Mismatch = t.deriver.verify(peer, answer, previous)
	default:
		t.deriver.dismiss(peer.Dest, nil)
	}
	return news
}

// hasMoved compares the SA's LID with the one that the peer advertises, or else with that of its previous path.
func hasMoved(peer Peer, previous, answer path) bool {
	if peer.LID != 0 {
		return peer.disputes(answer)
	}
	return previous.exists() && answer.exists() && !previous.dlid.SamePort(answer.dlid, peer.LMC)
}

// refusals has the queries that the SA has lately declined. Those paths are not asked for again until the time is up.
type refusals struct {
	errs  map[Dest]error
	until mono.Time
}

// of returns the error with which the SA has declined a path, or nil.
func (r *refusals) of(now mono.Time, to Dest) error {
	if now >= r.until {
		return nil
	}
	return r.errs[to]
}

func (r *refusals) add(now mono.Time, to Dest, err error) {
	if now >= r.until {
		r.errs = map[Dest]error{}
		r.until = now.Add(timers.Refusal)
	}
	r.errs[to] = err
}
