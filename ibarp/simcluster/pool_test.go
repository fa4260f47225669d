package simcluster_test

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var kv = query.Query{Target: query.Target{Pool: "kv"}}

// A pool is members of kv that nobody has heard of yet, and how to withdraw each.
type pool struct {
	members  []*host
	withdraw map[string]func()
}

func (l *lab) coldPool(members, askers int) (pool, []*host) {
	hosts := l.strangers(members+askers, ibarp.Config{})
	p := pool{hosts[:members], map[string]func(){}}
	for _, h := range p.members {
		h.port(0).SetBlackHole(true)
		h.port(1).SetBlackHole(true)
		var err error
		if p.withdraw[h.name], err = h.engine.Publish("", query.Service{Name: "kv", Port: 7471}); err != nil {
			l.t.Fatal(err)
		}
	}
	pass(announcing)
	for _, h := range p.members {
		h.port(0).SetBlackHole(false)
		h.port(1).SetBlackHole(false)
	}
	return p, hosts[members:]
}

// choices has all the askers ask at once.
func (l *lab) choices(askers []*host) []string {
	chosen := make([]string, len(askers))
	var group sync.WaitGroup
	for i, h := range askers {
		group.Go(func() {
			node, err := h.query(kv)
			if chosen[i] = node.Name; err != nil || len(node.Endpoints) == 0 {
				l.t.Errorf("%s: %v", h.name, err)
			}
		})
	}
	group.Wait()
	return chosen
}

func TestAPoolsAskersSpreadAndOnlyAFailedMembersMove(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		p, askers := l.coldPool(4, sized(64, 1000))
		l.SetConditions(busyFabric(0))
		before, start := l.Counts().Sent(), time.Now()
		chosen := l.choices(askers)
		took, shares := time.Since(start), map[string]int{}
		for _, name := range chosen {
			shares[name]++
		}
		pass(time.Second)
		each := float64(l.Counts().Sent()-before) / float64(len(l.hosts)*len(l.rails))
		counts := slices.Sorted(maps.Values(shares))
		t.Logf("%d askers at once split %v in %v, with %.2f messages for each node and rail", len(askers), counts, took, each)
		if len(counts) != 4 || counts[0] < len(askers)/8 || each > 2 {
			t.Error("want an even split, and 2 messages at most")
		}

		for i, fail := range []func(*host){
			func(h *host) { p.withdraw[h.name](); pass(promptly) },
			func(h *host) { h.powerOff(); pass(window) },
			func(h *host) { h.stop(); pass(promptly) },
		} {
			victim := p.members[i]
			fail(victim)
			after := l.choices(askers)
			for n := range askers {
				if after[n] == victim.name || after[n] != chosen[n] && chosen[n] != victim.name {
					t.Fatalf("%s failed, and %s went from %s to %s", victim.name, askers[n].name, chosen[n], after[n])
				}
			}
			chosen = after
		}
		p.members[3].powerOff()
		pass(window)
		if _, err := askers[0].query(kv); !errors.Is(err, query.ErrNotFound) {
			t.Errorf("with no member: %v", err)
		}
		pass(time.Minute)
		l.expectSilence()
	})
}

func TestOneQuestionFindsAPoolsMembers(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		p, askers := l.coldPool(sized(90, 1000), 1)
		l.SetConditions(busyFabric(0))
		a, before, start := askers[0], l.Counts().Sent(), time.Now()
		members, err := a.engine.Members(t.Context(), kv, nil)
		sent, took := (l.Counts().Sent()-before)/len(l.rails), time.Since(start)
		t.Logf("%d members found in %v, with %d messages on each rail", len(members), took, sent)
		if err != nil || len(members) != len(p.members) || sent > 1+len(members) {
			t.Fatalf("want all %d, with a question and an answer from each: %v", len(p.members), err)
		}
		if best, _ := a.query(kv); best.Name != members[0].Name {
			t.Errorf("the best is %s, but the list starts with %s", best.Name, members[0].Name)
		}

		// The silence of a rack is waited out together.
		for _, h := range p.members {
			if slices.ContainsFunc(members[:70], func(m query.Answer) bool { return m.Name == h.name }) {
				h.powerOff()
			}
		}
		pass(a.engine.Status().AwareWindow + checkTime)
		if best, err := a.query(kv); best.Name != members[70].Name {
			t.Errorf("got %s, %v; want %s", best.Name, err, members[70].Name)
		}
		if left, err := a.engine.Members(t.Context(), kv, nil); len(left) != len(members)-70 {
			t.Errorf("%d are left: %v", len(left), err)
		}
	})
}

func TestAPoolFollowsItsMembers(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, b := l.pair()
		names := func(scope query.Scope) (all []string) {
			members, _ := a.engine.Members(t.Context(), query.Query{Target: kv.Target, Scope: scope}, nil)
			for _, m := range members {
				all = append(all, m.Name)
			}
			return slices.Sorted(slices.Values(all))
		}
		expect := func(scope query.Scope, want ...string) {
			t.Helper()
			if !slices.Equal(names(scope), want) {
				t.Errorf("in %+v the members are %v, want %v", scope, names(scope), want)
			}
		}
		publish := func(h *host, iface string, s query.Service) {
			if _, err := h.engine.Publish(iface, s); err != nil {
				t.Fatal(err)
			}
			pass(promptly)
		}
		expect(query.Scope{})
		publish(b, "ib1", query.Service{Name: "kv", QPN: hw.QPN(0x99)})
		a.expectPairs(kv, "mlx5_1<ib1@10.1.0.2")
		a.expectPairs(query.Query{Target: query.Target{Pool: "kv"}, Scope: query.Scope{Via: "ib0"}}, "")
		publish(a, "", query.Service{Name: "kv", Port: 1})
		expect(query.Scope{}, a.name, b.name)
		expect(query.Scope{Via: "ib0"}, a.name)
		pass(announcing)
		a.engine.Flush(query.Target{})
		expect(query.Scope{}, a.name, b.name)

		// One whose announcements were lost is found by a later poll.
		unheard, _ := l.coldPool(1, 0)
		pass(refresh)
		names(query.Scope{})
		pass(promptly)
		expect(query.Scope{}, a.name, b.name, unheard.members[0].name)
	})
}
