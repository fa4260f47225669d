package core

import (
	"cmp"
	"hash/fnv"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/choose"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/probe"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
)

// rejoiningPolls is the time between polls while members may be out of their groups.
const rejoiningPolls = 3 * time.Second

// reachOfChecks returns how many silent members to wait for together, and until when. The best
// is checked alone at first; in the end all are, so that a dead rack fits the deadline.
func (l *Lookup) reachOfChecks() (members int, until mono.Time) {
	switch alone, few := l.began.Add(100*time.Millisecond), l.began.Add(500*time.Millisecond); {
	case l.Core.Now < alone:
		return 1, alone
	case l.Core.Now < few:
		return 32, few
	}
	return math.MaxInt, mono.Never
}

func poolSubject(service string) view.Subject {
	hash := fnv.New64a()
	hash.Write([]byte(service))
	return view.Subject(hash.Sum64())
}

// Members makes a pass for the Query's pool. It returns all members, best first, or at least the best.
func (l *Lookup) Members(all bool) (members []Answer, err error) {
	nodes := l.membersInTurn()
	lives := func(n *neigh.Node) bool {
		return n.Find(self.AnyPartition, func(ep *neigh.Endpoint) bool { return ep.Live() && ep.Serves(l.Pool) }) != nil
	}
	if l.poll(slices.ContainsFunc(nodes, lives)); l.Waiting() || l.scopeIsDown() {
		return nil, l.trouble
	}
	var lastResorts []Answer
	most, until := l.reachOfChecks()
	var waits []Wait
	trouble, exists := l.trouble, false
	for _, n := range nodes {
		if l.Lease.DependOn(view.Subject(n.GUID)); !lives(n) {
			continue
		}
		l.member, l.Wait, l.trouble = n, Wait{}, l.failure
		a, err := l.findNode()
		exists = exists || lives(n)
		switch {
		case l.Waiting():
			waits = append(waits, l.Wait)
		case err != nil:
			trouble = err
		case len(a.Endpoints) == 0:
		case !l.isSound(&a.Endpoints[0]):
			lastResorts = append(lastResorts, a)
		default:
			members = append(members, a)
		}
		if !all && len(waits) == most {
			waits[0].Until = min(waits[0].Until, until)
		}
		if !all && (len(members) > 0 || len(waits) == most) {
			break
		}
	}
	l.Wait = cmp.Or(waits...)
	if members = append(members, lastResorts...); len(members) > 0 || trouble == nil && exists {
		return members, nil
	}
	return nil, cmp.Or(trouble, ErrNotFound)
}

// isSound reports whether a member can be connected to by IP, and has answered in time. One
// whose check could not tell is still served, but not while there is a better.
func (l *Lookup) isSound(best *choose.Choice) bool {
	c := l.Core
	answered := best.Node == c.Cache.Local || best.Heard >= l.began || c.Now.Sub(best.Heard) < c.Cache.Window(c.Now, best.Kind)
	return answered && slices.ContainsFunc(best.Offered, func(ip netip.Addr) bool { return l.through.CanAsk(ip, best.Partition) })
}

// membersInTurn ranks by rendezvous hashing, as choose does with ports.
func (l *Lookup) membersInTurn() []*neigh.Node {
	subject, nodes := poolSubject(l.Pool), l.Core.Cache.Members(l.Pool)
	l.Lease.DependOn(subject)
	scores := make(map[*neigh.Node]float64, len(nodes))
	for _, n := range nodes {
		scores[n] = choose.Affinity(l.Core.Self.GUID, hw.GUID(subject), n.GUID, 0)
	}
	slices.SortFunc(nodes, func(a, b *neigh.Node) int { return cmp.Compare(scores[b], scores[a]) })
	return nodes
}

// poll asks who the members are. They announce their coming and going, so once the answers
// to a first poll are in, later ones only make up for lost packets, and nobody waits for them.
func (l *Lookup) poll(anyLives bool) {
	c := l.Core
	if !c.Self.Links.CanSend(self.AnyPartition) || l.scopeIsDown() {
		l.trouble = self.ErrLinkDown
		return
	}
	polls, interval := c.Prober.Polled(c.Now, l.Pool), c.config.Refresh
	if slices.ContainsFunc(c.Self.Links, func(link *self.Link) bool { return polls.Last < link.RejoiningUntil }) {
		interval = min(interval, rejoiningPolls)
	}
	l.Lease.EndBy(polls.Last.Add(interval))
	if polls.Last == 0 || c.Now.Sub(polls.Last) >= interval || !anyLives {
		switch q := l.ask(neigh.Need{Question: neigh.Question{Target: wire.Question{Service: l.Pool}}}); {
		case !anyLives:
			l.await(q)
		case polls.Last == 0 && q != nil && !q.Finished:
			l.waitFor(Awaited{Inquiry: q}, c.Now.Add(probe.PollTime))
		}
	}
	if complete := polls.First.Add(probe.PollTime); polls.First != 0 && c.Now < complete {
		l.waitFor(Awaited{}, complete)
	}
}
