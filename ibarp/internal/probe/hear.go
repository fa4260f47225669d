package probe

import (
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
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
	isAskedFor := false
	for _, question := range a.Questions {
		meansUs := p.self.IsAskedFor(question, a.Link.Partition)
		isPoll := question.Pool != ""
		if isPoll {
			p.notePoll(question.Pool, a.Link)
		}
		switch {
		case meansUs && isPoll:
			p.answerPoll(a.Link)
		case meansUs:
			isAskedFor = true
		}
		p.overhear(question, a.Link.Partition)
	}
	if isAskedFor {
		p.reply(a, p.groupIsCrowded())
	}
}

// hearUnicast answers by unicast, since the asker may not hear the extended group.
func (p *Prober) hearUnicast(a neigh.Arrival) {
	for _, question := range a.Questions {
		if !p.self.IsAskedFor(question, a.Link.Partition) {
			continue
		}
		if allowed := p.checks.limiter.AllowN(p.now.Std(), 1); allowed {
			p.replyTo(a)
		}
		return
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
		p.markAsked(q)
	}
}
