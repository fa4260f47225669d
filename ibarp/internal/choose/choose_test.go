package choose

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const now = mono.Time(time.Hour)

func ip(subnet, host byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, subnet, host}) }

// linksOn returns a link on each subnet, all up.
func linksOn(subnets ...byte) self.Links { return nodeOn(subnets...).Links }

func nodeOn(subnets ...byte) *self.Node {
	n := self.New(rand.New(rand.NewPCG(1, 1)))
	var all []hw.Interface
	for i, subnet := range subnets {
		all = append(all, hw.Interface{
			ID: hw.InterfaceID(i), PKey: hw.DefaultPKey, Carrier: true, Port: hw.Port{State: hw.PortActive, LID: 1},
			Addr:     hw.Addr{GID: hw.NewGID(hw.DefaultPrefix, hw.GUID(0x100+i)), QPN: 0x48},
			Prefixes: []netip.Prefix{netip.PrefixFrom(ip(subnet, 200), 24)},
		})
	}
	n.SetInterfaces(1, all)
	return n
}

// endpoint returns one that no link has heard.
func endpoint(port, subnet byte) *neigh.Endpoint {
	return &neigh.Endpoint{GID: hw.NewGID(hw.DefaultPrefix, hw.GUID(port)), Partition: hw.DefaultPKey, IPs: []netip.Addr{ip(subnet, port)}}
}

type nothingPending struct{}

func (nothingPending) Open(neigh.Question) *neigh.Need { return nil }
func (nothingPending) Len() int                        { return 0 }

// advertise returns an endpoint as a cache has it, once a link has heard its record.
func advertise(l *self.Link, ep *neigh.Endpoint, rate hw.Rate) *neigh.Endpoint {
	addr := hw.Addr{GID: ep.GID, QPN: 0x48, Flags: hw.FlagAware}
	record := wire.Record{Incarnation: 1, Endpoints: []wire.Endpoint{{Addr: addr, Up: true, LID: 1, Rate: rate, IPs: ep.IPs}}}
	message := &wire.Message{Sender: addr, Extended: true, GUID: 7, Record: record, Parts: 1}
	cache := neigh.New(nodeOn(), nothingPending{})
	cache.Refresh = time.Minute
	cache.Receive(neigh.Arrival{Message: message, Link: l, Delivery: hw.Multicast})
	return cache.Index.Endpoint(addr, hw.DefaultPKey)
}

func heardBy(l *self.Link, ep *neigh.Endpoint) *neigh.Endpoint { return advertise(l, ep, 0) }

func TestTiers(t *testing.T) {
	// Our links are on subnets 0, 1 and 2. That on 1 has just come back, and that on 2 is down.
	links := linksOn(0, 1, 2)
	links[1].HeldUntil, links[2].Carrier = now+20, false
	eps := map[rune]*neigh.Endpoint{
		'r': endpoint('r', 0), 'R': endpoint('R', 0), // routed, and held down
		'h': heardBy(links[0], endpoint('h', 2)), 'H': heardBy(links[0], endpoint('H', 9)), // only heard, and held down
		'L': endpoint('L', 1), 'c': endpoint('c', 2), 'u': endpoint('u', 9), // behind the held link, cut off, unreached
	}
	eps['R'].HeldUntil, eps['H'].HeldUntil = now+10, now+30
	for _, tt := range []struct {
		name  string
		scope Criteria
		want  string
		until mono.Time
	}{
		{"every tier", Criteria{}, "rRhHu", now + 10},
		{"our own link is held down", Criteria{}, "rLh", now + 20},
		{"the hold-down has ended", Criteria{Now: 20}, "RhH", now + 30},
		{"asked for by IP, though held down", Criteria{Target: query.Target{IP: ip(0, 'R')}}, "Rrh", now + 10},
		{"asked for by port, though only heard", Criteria{Target: query.Target{GUID: 'h'}}, "hr", now + 20},
		{"asked for by port, though on no rail of ours", Criteria{Target: query.Target{GUID: 'u'}, Now: 20}, "ur", mono.Never},
		{"asked for by IP, but our link is down", Criteria{Target: query.Target{IP: ip(2, 'c')}}, "rhc", now + 20},
		{"asked for by port, but our link is down", Criteria{Target: query.Target{GUID: 'c'}}, "rc", now + 20},
		{"asked for by IP, and heard only on another link", Criteria{Target: query.Target{IP: ip(2, 'h')}}, "rh", now + 20},
	} {
		var members []*neigh.Endpoint
		for _, port := range tt.want {
			members = slices.Insert(members, 0, eps[port])
		}
		tt.scope.Links, tt.scope.Now = links, now+tt.scope.Now
		for tt.scope.Asker = range 32 { // so that no lucky hash passes
			ranked, until := Rank(members, tt.scope)
			var got string
			for _, c := range ranked {
				got += string(rune(c.Port()))
			}
			if got != tt.want || until != tt.until {
				t.Errorf("%s: %q until %d, want %q until %d", tt.name, got, until, tt.want, tt.until)
				break
			}
		}
	}
}

func TestVia(t *testing.T) {
	links, other := linksOn(0, 0, 1, 1, 2), endpoint(1, 0)
	links[2].HeldUntil, links[4].Carrier, other.Partition = now+1, false, 0x8001
	for name, tt := range map[string]struct {
		ep   *neigh.Endpoint
		want []int
	}{
		"equal links share the peers":       {endpoint(1, 0), []int{0, 1}},
		"of two rails, the one that heard":  {heardBy(links[1], endpoint(1, 0)), []int{1}},
		"a prefix counts more than hearing": {heardBy(links[3], endpoint(1, 0)), []int{0, 1}},
		"not the link that is held down":    {endpoint(1, 1), []int{3}},
		"unless that alone has heard":       {heardBy(links[2], endpoint(1, 1)), []int{2}},
		"no link that is down":              {heardBy(links[4], endpoint(1, 2)), []int{-1}},
		"no link of another partition":      {other, []int{-1}},
	} {
		var got []int
		for asker := range hw.GUID(32) {
			got = append(got, slices.Index(links, (&Criteria{Asker: asker, Links: links, Now: now}).Via(tt.ep)))
		}
		slices.Sort(got)
		if !slices.Equal(slices.Compact(got), tt.want) {
			t.Errorf("%s: links %v, want %v", name, got, tt.want)
		}
	}
}

func TestAskersSpreadByRateAndOnlyThoseOfAFailedPortMove(t *testing.T) {
	const askers = 4000
	links, eps := linksOn(0), []*neigh.Endpoint{nil, nil, nil, nil}
	for i, gbps := range []hw.Rate{200, 400, 100, 0} { // an unknown rate counts as 100
		eps[i] = advertise(links[0], endpoint(byte(i+1), 0), gbps*hw.Gbps)
	}
	var shares [4]float64
	for i := range hw.GUID(askers) {
		scope := Criteria{Asker: 0x0002c90300000000 + 2*i, Node: 7, Links: links, Now: now}
		before, _ := Rank(eps, scope)
		after, _ := Rank(eps[1:], scope)
		shares[before[0].Port()-1] += 1.0 / askers
		if before[0].Endpoint != eps[0] && after[0].Endpoint != before[0].Endpoint {
			t.Fatalf("asker %v moved from port %v, which has not failed", scope.Asker, before[0].Port())
		}
	}
	if want := []float64{0.25, 0.5, 0.125, 0.125}; !slices.EqualFunc(shares[:], want, func(a, b float64) bool { return math.Abs(a-b) < 0.025 }) {
		t.Errorf("shares are %.3f, want %v", shares, want)
	}
}
