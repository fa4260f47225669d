package core

import (
	"cmp"
	"hash/fnv"
	"math"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// fewMembers is how many members are checked together once the best has been silent for a moment.
const fewMembers = 32

func poolKey(service string) view.Key {
	hash := fnv.New64a()
	hash.Write([]byte(service))
	return view.Key(hash.Sum64())
}

// Members makes a pass for all the live members of the query's pool, best first.
// It fails with ErrNotFound if none lives, and returns none if none is reached.
func (l *Lookup) Members() ([]query.Answer, error) {
	search := poolSearch{Lookup: l, wantsAll: true}
	return search.run()
}

func (l *Lookup) bestMember() (query.Answer, error) {
	search := poolSearch{Lookup: l}
	members, err := search.run()
	if len(members) == 0 {
		return query.Answer{}, err
	}
	return members[0], nil
}

// A poolSearch is one pass for a pool.
type poolSearch struct {
	*Lookup
	// wantsAll is false if the best member will do.
	wantsAll bool

	// usable has the members that are known to work, and lastResorts those that may.
	usable, lastResorts []*nodeSearch
	// waits has what each member that is being checked waits for.
	waits []Wait
	// anyLives is set if a member is still alive after its search.
	anyLives bool
	err      error
}

func (p *poolSearch) run() ([]query.Answer, error) {
	if !p.core.Self.Links.CanSend(self.AnyPartition) || p.scopeIsDown() {
		return nil, query.ErrLinkDown
	}
	members := p.rankMembers()
	p.poll(slices.ContainsFunc(members, p.lives))
	if p.Waiting() {
		return nil, nil
	}
	p.err = p.passErr
	p.searchInTurn(members)
	p.Wait = cmp.Or(p.waits...)
	if len(p.usable)+len(p.lastResorts) == 0 {
		p.sleepUntil(p.recalledUntil)
	}
	if p.Waiting() {
		return nil, nil
	}

	if len(p.usable) > 0 {
		p.lastResorts = slices.DeleteFunc(p.lastResorts, p.isLongSilent)
	}
	var answers []query.Answer
	for _, search := range slices.Concat(p.usable, p.lastResorts) {
		answers = append(answers, search.answer())
	}
	switch {
	case len(answers) > 0:
		return answers, nil
	case p.err != nil:
		return nil, p.err
	case p.anyLives:
		return nil, nil
	}
	return nil, query.ErrNotFound
}

func (p *poolSearch) lives(n *neigh.Node) bool {
	return n.Any(self.AnyPartition, func(ep *neigh.Endpoint) bool { return ep.Live() && ep.Serves(p.Target.Pool) })
}

// rankMembers ranks by rendezvous hashing, as package choose does with a node's ports.
func (p *poolSearch) rankMembers() []*neigh.Node {
	key := poolKey(p.Target.Pool)
	p.lease.DependOn(key)
	members := p.core.Cache.Members(p.Target.Pool)
	affinities := make(map[*neigh.Node]float64, len(members))
	for _, n := range members {
		affinities[n] = query.Affinity(p.core.Self.GUID, hw.GUID(key), n.GUID, 0)
	}
	slices.SortFunc(members, func(a, b *neigh.Node) int { return cmp.Compare(affinities[b], affinities[a]) })
	return members
}

// searchInTurn stops at the first usable member, or when a batch is being checked, unless all are wanted.
func (p *poolSearch) searchInTurn(members []*neigh.Node) {
	batch, batchUntil := p.checkBatch()
	for _, n := range members {
		p.lease.DependOn(view.Key(n.GUID))
		if p.lives(n) {
			p.searchMember(n)
		} else {
			p.recallMember(n)
		}
		if p.wantsAll {
			continue
		}
		if len(p.waits) == batch {
			p.waits[0].Until = min(p.waits[0].Until, batchUntil)
			return
		}
		if len(p.usable) > 0 {
			return
		}
	}
}

// checkBatch returns how many silent members to check together, and until when. The best
// is checked alone at first. In the end all are, so that a dead rack fits in one lookup.
func (p *poolSearch) checkBatch() (members int, until mono.Time) {
	aloneUntil := p.Began.Add(timers.BestMemberAlone)
	fewUntil := p.Began.Add(timers.FewMembers)
	switch {
	case p.core.Now < aloneUntil:
		return 1, aloneUntil
	case p.core.Now < fewUntil:
		return fewMembers, fewUntil
	}
	return math.MaxInt, mono.Never
}

func (p *poolSearch) searchMember(n *neigh.Node) {
	p.restart()
	search := p.newNodeSearch()
	search.addMember(n)
	err := search.run()
	p.anyLives = p.anyLives || p.lives(n)
	switch {
	case p.Waiting():
		p.waits = append(p.waits, p.Wait)
	case err != nil:
		p.err = err
	case len(search.choices) > 0 && p.isUsable(search.choices[0]):
		p.usable = append(p.usable, search)
	case len(search.choices) > 0:
		p.lastResorts = append(p.lastResorts, search)
	}
}

// recallMember asks a member that has fallen silent whether it is back.
func (p *poolSearch) recallMember(n *neigh.Node) {
	for ep := range n.Listed(self.AnyPartition) {
		if n != p.core.Cache.Local && ep.HasServed(p.Target.Pool) {
			p.recall(ep)
		}
	}
}

// isLongSilent reports whether a member's engine has been silent for longer than a stall would explain.
func (p *poolSearch) isLongSilent(member *nodeSearch) bool {
	best := member.choices[0]
	return !best.IsAware() && p.core.Now.Sub(best.Node.SpokeAt) >= timers.Lingering
}

// isUsable reports whether a member's engine has answered in time for its best endpoint, and that can be connected to by IP.
// A member whose check could not tell is still served, but not while there is a better one.
func (p *poolSearch) isUsable(best choose.Choice) bool {
	c := p.core
	isWithinWindow := c.Now.Sub(best.Heard) < c.Cache.Windows.For(best.Kind)
	hasAnswered := best.Node == c.Cache.Local || best.Heard >= p.Began || isWithinWindow
	hasIP := slices.ContainsFunc(best.Offered, func(ip netip.Addr) bool { return p.through.CanAsk(ip, best.Partition) })
	return best.IsAware() && hasAnswered && hasIP
}

// poll asks who the members are. Members announce their coming and going. So once the answers
// to a first poll are in, later polls only make up for lost packets, and nobody waits for them.
func (p *poolSearch) poll(anyLives bool) {
	c := p.core
	polls := c.Prober.Polled(p.Target.Pool)
	interval := c.config.Refresh
	if c.Self.Links.Any(func(l *self.Link) bool { return polls.Last < l.RejoiningUntil }) {
		interval = min(interval, timers.RejoiningPoll)
	}
	nextPoll := polls.Last.Add(interval)
	p.lease.EndBy(nextPoll)

	need := neigh.Need{Question: neigh.WhoIs(p.Target), Reason: neigh.Find}
	switch {
	case !anyLives:
		p.await(p.ask(need))
	case polls.Last == 0:
		inquiry := p.ask(need)
		if inquiry != nil && !inquiry.Finished {
			p.waitFor(Awaited{Inquiry: inquiry}, c.Now.Add(timers.Poll))
		}
	case c.Now >= nextPoll:
		p.ask(need)
	}
	p.sleepUntil(polls.First.Add(timers.Poll))
}
