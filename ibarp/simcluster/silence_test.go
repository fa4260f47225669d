package simcluster_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
)

func isDenial(node ibarp.Node, err error) bool {
	return errors.Is(err, ibarp.ErrNotFound) || err == nil && len(node.Endpoints) == 0
}

func TestNoLiveHostIsDeniedWhilePortsRejoin(t *testing.T) {
	for name, tt := range map[string]struct{ ours, theirs, pause time.Duration }{
		"ours is last":     {17 * time.Second, time.Second, 0},
		"theirs are last":  {time.Second, 17 * time.Second, 0},
		"the SM is paused": {65 * time.Second, 75 * time.Second, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(t *testing.T, l *lab) {
				a, cached, uncached := l.aware(), []*host{l.aware(), l.legacy()}, append(l.strangers(1, ibarp.Config{}), l.legacy())
				for _, peer := range cached {
					a.find(byIP(peer.ip(0)))
				}
				for _, h := range l.hosts {
					for rail := range l.rails {
						h.port(rail).SetRejoinTime(map[bool]time.Duration{true: tt.ours, false: tt.theirs}[h == a])
					}
				}
				for _, rail := range l.rails {
					rail.RequirePaths()
					rail.RestartSM()
					rail.SilenceSA(true)
					time.AfterFunc(tt.pause+time.Millisecond, func() { rail.SilenceSA(false) })
				}
				restarted := time.Now()
				stop := use([]*host{a}, slices.Concat(cached, uncached), time.Second, func(peer *host, node ibarp.Node, err error, _ time.Duration) {
					since := time.Since(restarted)
					mustServe := since > max(tt.ours, tt.theirs)+window || slices.Contains(cached, peer) && since < refresh
					if isDenial(node, err) || mustServe && err != nil || err == nil && peer.engine != nil && slices.Contains(cached, peer) && served(node) != truth(ibarp.Aware, peer.ib) {
						t.Errorf("%s at %v: %v\n%s", peer.name, since, err, served(node))
					}
				})
				pass(tt.pause + time.Minute)
				stop()
				a.expectError(ibarp.Target{Name: "absent"}, ibarp.ErrNotFound)
			})
		})
	}
}

func TestNoHostIsDeniedByAnEngineThatStartsWithNoSM(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		aware, legacy, a := l.aware(), l.legacy(), l.legacy()
		pass(announcing)
		for rail := range l.rails {
			l.rails[rail].RequirePaths()
			l.rails[rail].SilenceSA(true)
			a.port(rail).BlockExtendedGroup(true) // as only an SM could let it in
		}
		a.start(ibarp.Config{})
		for _, target := range []ibarp.Target{byName(aware), byIP(legacy.ip(0))} {
			if node, err := a.lookup(target); isDenial(node, err) {
				t.Errorf("%v: %v", target, err)
			}
		}
	})
}

func TestALegacyReplyThatWaitsForTheSAIsNoDenial(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		a, _ := l.pair()
		b := l.legacy()
		l.rails[0].RequirePaths()
		l.rails[0].DelaySA(1500 * time.Millisecond)
		if node, err := a.lookup(byIP(b.ip(0))); isDenial(node, err) {
			t.Errorf("got %v", err)
		}
		pass(deadline)
		a.find(byIP(b.ip(0)))
	})
}
