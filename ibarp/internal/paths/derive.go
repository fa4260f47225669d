package paths

import (
	"math/bits"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Mode says when paths are derived.
type Mode uint8

// The modes.
const (
	Never Mode = iota
	Always
	WhenSlow
)

const (
	slowRoundTrip = 200 * time.Millisecond
	// slowMemory outlasts a job's start. The SA is quick again as soon as all hosts
	// derive, and would be slow again if they then stopped.
	slowMemory = 30 * time.Second

	// How many peers' answers must have agreed: before deriving of our own accord,
	// and before going back to it when told to derive.
	ownQuorum, resumingQuorum = 32, 4
	// maxTemplates is needed because peers choose what they advertise.
	maxTemplates = 256
)

// A derivation copies one answer of the SA for peers that are alike.
type derivation struct {
	mode      Mode
	slowUntil mono.Time
	// toldUntil is how long another node's word holds that paths differ, and retellAt when ours is next due.
	toldUntil, retellAt mono.Time
	templates           map[peerClass]*template
	// contradicted is set once any two answers have differed.
	contradicted bool
	// users holds the peers that some template has counted.
	users map[Dest]struct{}
}

// Peers of one class are taken to have paths that differ only by LID.
type peerClass struct {
	partition hw.PKey
	mtu       hw.MTU
	rate      hw.Rate
	virtual   bool
}

func (p Peer) class() peerClass { return peerClass{p.Partition, p.MTU, p.Rate, p.Virtual} }

// A template is the SA's latest answer for any peer of one class.
type template struct {
	path
	source Peer
	// agreed counts the peers whose answers have been the same since a time.
	agreed int
	since  mono.Time
	// outlier is a peer whose answer differed, until it is asked again and agrees.
	outlier    *Peer
	askAgainAt mono.Time
	// fetch is the last query that was made to renew it.
	fetch *Fetch
	// samples has the queries for peers that were picked at random, once there have been any.
	samples []*Fetch
	users   uint
}

// reset remembers only that the fabric is uneven.
func (d *derivation) reset(mode Mode) {
	d.mode, d.users = mode, map[Dest]struct{}{}
	for _, like := range d.templates {
		*like = template{outlier: like.outlier}
	}
}

// endAgreement has every template start again from the next answer.
func (d *derivation) endAgreement() { d.reset(d.mode) }

func (d *derivation) wanted(now mono.Time) bool {
	return d.mode == Always || d.mode == WhenSlow && now < d.slowUntil && now >= d.toldUntil
}

func (d *derivation) quorum() int {
	switch {
	case d.mode == WhenSlow:
		return ownQuorum
	case d.contradicted:
		return resumingQuorum
	}
	return 0
}

// Deriving reports whether paths are being derived.
func (d *derivation) Deriving(now mono.Time) bool {
	agreed := 0
	for _, like := range d.templates {
		agreed = max(agreed, like.agreed)
	}
	return d.wanted(now) && !d.uneven() && agreed >= d.quorum()
}

// uneven goes by all classes, since a policy that parts some peers may part any.
func (d *derivation) uneven() bool {
	for _, like := range d.templates {
		if like.outlier != nil {
			return true
		}
	}
	return false
}

// template returns nil if there are too many.
func (d *derivation) template(to Peer) *template {
	like := to.class()
	if d.templates[like] == nil && len(d.templates) < maxTemplates {
		d.templates[like] = new(template)
	}
	return d.templates[like]
}

// known returns a peer's own path or a derived one, whichever is newer, and the
// template that can renew it. The zero path is none. The SA verifies a template's
// 1st, 4th, 16th user and so on, which keeps its load logarithmic. Random samples are
// waited for only while the lookup is patient.
func (t *Table) known(now mono.Time, to Peer, patient bool) (path, *template) {
	own := t.paths.get(to.Dest)
	asked := own.confirmed != 0
	if f := t.fetches[to.Dest]; f != nil && now.Sub(f.started) >= timers.OptionalPath {
		t.slowUntil = now.Add(slowMemory)
	}
	if refused := asked && own.dlid == 0; refused || !to.Derivable || !t.wanted(now) {
		return own, nil
	}
	like := t.template(to)
	switch {
	case t.uneven():
		t.askOutliers(now)
		return own, nil
	case like == nil || asked && like.confirmed != 0 && own.traits != like.traits:
		return own, nil
	case like.agreed < t.quorum():
		if asked || t.fetches[to.Dest] != nil || !t.quorumIsOnItsWay(like, to) {
			return own, nil
		}
		t.sampling(now, like, to)
		return own, like
	case t.sampling(now, like, to) && patient:
		if asked || t.fetches[to.Dest] != nil {
			return own, nil
		}
		return own, like
	case like.confirmed <= own.confirmed:
		return own, like
	}
	if _, counted := t.users[to.Dest]; !counted {
		t.users[to.Dest] = struct{}{}
		like.users++
		if bits.OnesCount(like.users) == 1 && bits.TrailingZeros(like.users)%2 == 0 {
			t.fetch(now, to)
		}
	}
	return path{like.confirmed, to.LID, like.traits}, like
}

// quorumIsOnItsWay reports whether enough alike peers are being asked for. If so, the
// template's next users wait for the last of them, and add no query to the SA's queue.
func (t *Table) quorumIsOnItsWay(like *template, to Peer) bool {
	expected := like.agreed
	for _, f := range t.fetches {
		if f.peer.Derivable && f.peer.class() == to.class() {
			if expected++; !t.isOpen(like.fetch) || f.started > like.fetch.started {
				like.fetch = f
			}
		}
		if expected >= t.quorum() {
			return true
		}
	}
	return false
}

// askOutliers tells a fabric that is uneven from one that has changed all over.
func (t *Table) askOutliers(now mono.Time) {
	for _, like := range t.templates {
		if like.outlier != nil && now >= like.askAgainAt {
			like.askAgainAt = now.Add(timers.OutlierGap)
			t.fetch(now, *like.outlier)
		}
	}
}

// renew asks for a path. All the users of a template, which may be nil, share one query.
func (t *Table) renew(now mono.Time, to Peer, like *template) *Fetch {
	if like == nil {
		return t.fetch(now, to)
	}
	if !t.isOpen(like.fetch) {
		like.fetch = t.fetch(now, to)
	}
	return like.fetch
}

// verify holds a peer's answer against its template, and makes it the template if it
// is newer. It reports whether paths that have been derived are now in question.
func (d *derivation) verify(to Peer, answer, previous path) (mismatch bool) {
	like := d.template(to)
	if d.dismiss(to.Dest, like); like == nil || d.mode == Never {
		return false
	}
	other, newer := like.source, answer.confirmed > like.confirmed
	switch {
	case like.confirmed == 0:
		like.agreed, like.since = 1, answer.confirmed
	case like.traits != answer.traits:
		mismatch = !d.uneven() && (d.mode == Always || len(d.users) > 0)
		if !newer {
			other = to
		}
		if like.outlier == nil || like.source.Dest != to.Dest {
			like.outlier = &other
		}
		like.agreed, like.since, like.users = 1, max(answer.confirmed, like.confirmed), 0
		d.contradicted, like.samples = true, nil
		clear(d.users)
	case other.Dest != to.Dest:
		if like.outlier != nil && (like.outlier.Dest == to.Dest || like.outlier.Dest == other.Dest) {
			like.outlier = nil
		}
		if previous.confirmed < like.since {
			like.agreed++
		}
	}
	if newer {
		like.path, like.source = answer, to
	}
	return mismatch
}

// dismiss ends a peer's dissent from each template but its own, which may be nil.
func (d *derivation) dismiss(peer Dest, own *template) {
	for _, like := range d.templates {
		if like != own && like.outlier != nil && like.outlier.Dest == peer {
			like.outlier = nil
		}
	}
}
