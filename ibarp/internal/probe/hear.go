package probe

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// Hear takes another engine's message. It answers the questions for this node, and notes those for others.
func (p *Prober) Hear(a neigh.Arrival) {
	if a.Delivery == hw.Unicast {
		p.hearUnicast(a)
		return
	}
	p.requests.speakers.add(p.now, a.GUID)
	if a.Kind == wire.Request {
		p.requests.askers.add(p.now, a.GUID)
	}
	if a.EarlyRetry {
		p.noteEarlyRetry()
	}
	isAskedFor := false
	for _, question := range a.Questions {
		meansUs := p.self.IsAskedFor(question, a.Link.Partition)
		isPoll := question.Pool != ""
		if isPoll {
			p.notePoll(question.Pool, a.Link)
		}
		switch {
		case meansUs && isPoll:
			p.replyLater(a.Link, mono.Below(p.random, timers.PollSpread)) // All members answer.
		case meansUs:
			isAskedFor = true
		}
		p.overhear(question, a.Link.Partition)
	}
	if isAskedFor {
		p.reply(a, p.requests.groupIsCrowded())
	}
}

func (p *Prober) hearUnicast(a neigh.Arrival) {
	meansUs := func(question query.Target) bool { return p.self.IsAskedFor(question, a.Link.Partition) }
	if slices.ContainsFunc(a.Questions, meansUs) {
		p.answerUnicast(a)
	}
}

// overhear counts another node's question as our own. A last try is still made,
// because the other node may be on fewer rails than we are.
func (p *Prober) overhear(heard query.Target, partition hw.PKey) {
	question := neigh.WhoIs(heard)
	if heard.IP.IsValid() {
		question = neigh.WhoHas(heard.IP, partition)
	}
	p.Misses.overhear(p.now, question)
	q := p.inquiries[question]
	if q == nil && heard.GUID != 0 {
		q = p.inquiries[neigh.IsAlive(heard.GUID, partition)]
	}
	if q != nil && q.queued && q.hasTriesLeft() {
		p.requests.markAsked(q)
	}
}
