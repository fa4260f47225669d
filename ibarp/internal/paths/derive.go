package paths

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// This file is the mode Derive. It takes the SA's answer for one peer as the template for all
// peers that are alike, and has the SA verify a few of them. Any two answers that differ stop that.

const (
	// resumingQuorum is how many peers' answers must agree before deriving resumes.
	resumingQuorum = 4
	// sampleGrowth has the SA verify a template's 1st, 4th, 16th user and so on, so its load grows only slowly.
	sampleGrowth = 4
	// maxTemplates is needed because peers choose what they advertise.
	maxTemplates = 256
)

// A deriver holds one port's templates.
type deriver struct {
	templates []*template
	// wasContradicted is set once any two answers have differed.
	wasContradicted bool
	// users has the peers that some template has counted.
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
	class  peerClass
	answer path
	// source is the peer that the answer was for.
	source Peer
	// fetch is the last query that was made to renew the answer.
	fetch *Fetch

	// agreed counts the peers whose answers have been the same since agreedSince.
	agreed      int
	agreedSince mono.Time
	// outlier is a peer whose answer differed, until it is asked again and agrees.
	outlier        *Peer
	askOutlierFrom mono.Time

	// users counts the peers that have got a derived path. The SA last verified user number lastSample.
	users, lastSample int
}

// mayDerive reports whether a peer belongs to a class. Two unknown MTUs or rates need not be equal.
func (t *Table) mayDerive(to Peer) bool {
	return t.mode == Derive && to.Derivable && to.MTU != 0 && to.Rate != 0
}

// templateFor returns the template that may stand in for a peer's own path, or nil. It may have no answer yet.
func (t *Table) templateFor(to Peer, own path) *template {
	d := &t.deriver
	if !t.mayDerive(to) || own.isRefusal() || d.isUneven() {
		return nil
	}
	like := d.ensureTemplate(to.class())
	if like == nil || like.agreed < d.quorum() {
		return nil
	}
	if own.exists() && like.answer.exists() && own.traits != like.answer.traits {
		return nil
	}
	return like
}

// pathTo returns the template's answer, with a peer's LID.
func (like *template) pathTo(to Peer) path {
	derived := like.answer
	derived.dlid = to.LID
	return derived
}

// sample counts a peer that is given a derived path, and now and then asks the SA for that path.
func (t *Table) sample(now mono.Time, to Peer, like *template) {
	d := &t.deriver
	if _, isCounted := d.users[to.Dest]; isCounted {
		return
	}
	if d.users == nil {
		d.users = map[Dest]struct{}{}
	}
	d.users[to.Dest] = struct{}{}
	like.users++
	if like.users >= sampleGrowth*like.lastSample {
		like.lastSample = like.users
		t.fetch(now, to)
	}
}

// askOutliers tells a fabric that is uneven from one that has changed all over.
func (t *Table) askOutliers(now mono.Time) {
	for _, like := range t.deriver.templates {
		if like.outlier != nil && now >= like.askOutlierFrom {
			like.askOutlierFrom = now.Add(timers.OutlierGap)
			t.fetch(now, *like.outlier)
		}
	}
}

// ensureTemplate returns nil if there are too many.
func (d *deriver) ensureTemplate(class peerClass) *template {
	i := slices.IndexFunc(d.templates, func(like *template) bool { return like.class == class })
	if i >= 0 {
		return d.templates[i]
	}
	if len(d.templates) >= maxTemplates {
		return nil
	}
	like := &template{class: class}
	d.templates = append(d.templates, like)
	return like
}

// quorum returns how many answers must have agreed before a template is used.
func (d *deriver) quorum() int {
	if d.wasContradicted {
		return resumingQuorum
	}
	return 0
}

// isUneven goes by all classes, since a policy that sets some peers apart may set any apart.
func (d *deriver) isUneven() bool {
	return slices.ContainsFunc(d.templates, func(like *template) bool { return like.outlier != nil })
}

// isTrusted reports whether nothing speaks against deriving.
func (d *deriver) isTrusted() bool {
	hasQuorum := func(like *template) bool { return like.agreed >= resumingQuorum }
	return !d.isUneven() && (!d.wasContradicted || slices.ContainsFunc(d.templates, hasQuorum))
}

// verify holds the SA's answer for a peer against the template, and makes it the template
// if it is newer. It reports whether this answer has put an end to deriving.
func (d *deriver) verify(to Peer, answer, previous path) bool {
	like := d.ensureTemplate(to.class())
	d.dismiss(to.Dest, like)
	if like == nil {
		return false
	}
	wasEven := !d.isUneven()
	switch {
	case !like.answer.exists():
		like.startAgreement(answer.confirmed)
	case like.answer.traits != answer.traits:
		like.noteDifference(to, answer)
		d.wasContradicted = true
		clear(d.users)
	case like.source.Dest != to.Dest:
		like.noteAgreement(to, previous)
	}
	if answer.confirmed > like.answer.confirmed {
		like.answer = answer
		like.source = to
	}
	return wasEven && d.isUneven()
}

func (like *template) startAgreement(since mono.Time) {
	like.agreed = 1
	like.agreedSince = since
}

// noteDifference takes the peer with the older of two answers for the outlier, since all paths may have changed.
func (like *template) noteDifference(to Peer, answer path) {
	older := like.source
	if answer.confirmed <= like.answer.confirmed {
		older = to
	}
	// A source that has changed its own answer does not clear another peer.
	if like.outlier == nil || like.source.Dest != to.Dest {
		like.outlier = &older
	}
	like.startAgreement(max(answer.confirmed, like.answer.confirmed))
	like.users = 0
	like.lastSample = 0
}

// noteAgreement takes the same answer for a peer as for the source. It counts each peer once.
func (like *template) noteAgreement(to Peer, previous path) {
	if like.hasOutlier(to.Dest) || like.hasOutlier(like.source.Dest) {
		like.outlier = nil
	}
	if previous.confirmed < like.agreedSince {
		like.agreed++
	}
}

func (like *template) hasOutlier(peer Dest) bool {
	return like.outlier != nil && like.outlier.Dest == peer
}

// dismiss keeps a peer from being the outlier of any template but its own, which may be nil.
func (d *deriver) dismiss(peer Dest, own *template) {
	for _, like := range d.templates {
		if like != own && like.hasOutlier(peer) {
			like.outlier = nil
		}
	}
}

// forgetAnswers has every template start again. It remembers only that the fabric is uneven.
func (d *deriver) forgetAnswers() {
	d.users = nil
	for _, like := range d.templates {
		*like = template{class: like.class, outlier: like.outlier}
	}
}

// restartAgreement keeps the templates' answers, but counts none of those that have agreed so far.
func (d *deriver) restartAgreement(now mono.Time) {
	for _, like := range d.templates {
		like.agreed = 0
		like.agreedSince = now
	}
}

func (d *deriver) forgetUser(peer Dest) { delete(d.users, peer) }

func (d *deriver) leave(partition hw.PKey) {
	d.templates = slices.DeleteFunc(d.templates, func(like *template) bool { return like.class.partition == partition })
}
