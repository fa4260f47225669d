package control_test

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

// An editingHost lets a test change the SA's answers.
type editingHost struct {
	*sim.Host
	edit atomic.Pointer[func(hw.Path) (hw.Path, error)]
}

func (h *editingHost) QueryPath(ctx context.Context, q hw.PathQuery) (hw.Path, error) {
	path, err := h.Host.QueryPath(ctx, q)
	if edit := h.edit.Load(); edit != nil && err == nil {
		return (*edit)(path)
	}
	return path, err
}

// A rail has an asker, with a control socket, and some aware peers. Each port has four LIDs.
type rail struct {
	t      *testing.T
	asker  *editingHost
	peers  []*sim.Port
	socket string
}

// newRail returns once the asker has served the path to each peer. Under PathsDerive it has derived
// each, so it has asked the SA about the first and the fourth peer, and about no other below the sixteenth.
func newRail(t *testing.T, mode ibarp.PathMode, peers int) *rail {
	fabric := sim.New(1)
	subnet := fabric.AddRail(0)
	addHost := func(n int) (*sim.Host, *sim.Port) {
		host := fabric.AddHost()
		port := host.AddPort(subnet, sim.PortConfig{LID: hw.LID(4 * n), LMC: 2})
		prefix := netip.MustParsePrefix(fmt.Sprintf("10.0.0.%d/24", n))
		host.AddInterface(port, sim.InterfaceConfig{Prefixes: []netip.Prefix{prefix}})
		return host, port
	}
	host, _ := addHost(1)
	r := &rail{t: t, asker: &editingHost{Host: host}}
	engine := r.start(r.asker, ibarp.Config{Paths: mode})
	for n := range peers {
		host, port := addHost(n + 2)
		name := fmt.Sprint("peer", n)
		r.start(host, ibarp.Config{Name: name, Paths: mode})
		r.peers = append(r.peers, port)
		target := query.Target{Name: name}
		controltest.Eventually(t, "the path to "+name+" is served", func() bool {
			engine.Flush(target) // A path from before the peer announced its MTU is not a derived one.
			node, _ := engine.Lookup(t.Context(), query.Query{Target: target, Routes: true}, nil)
			routes := node.Routes()
			return len(routes) == 1 && routes[0].Derived == (mode == ibarp.PathsDerive)
		})
	}
	_, r.socket = controltest.Serve(t, control.Backend{Engine: engine})
	return r
}

func (r *rail) start(host hw.Host, cfg ibarp.Config) *ibarp.Engine {
	engine := ibarp.New(host, cfg)
	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	running.Go(func() {
		if err := engine.Run(r.t.Context()); err != nil {
			r.t.Error(err)
		}
	})
	<-engine.Started()
	return engine
}

func (r *rail) editAnswers(edit func(hw.Path) (hw.Path, error)) { r.asker.edit.Store(&edit) }

// A tally counts the verdicts of one verify.
type tally struct{ agree, differ, unchecked int }

func (r *rail) wantVerdicts(want tally) {
	r.t.Helper()
	var got tally
	err := api.Call(r.t.Context(), r.socket, api.Request{Op: api.OpVerify}, func(reply api.Reply) error {
		switch {
		case reply.Verdict.Unchecked != "":
			got.unchecked++
		case len(reply.Verdict.Differences) > 0:
			got.differ++
		default:
			got.agree++
		}
		return nil
	})
	if err != nil || got != want {
		r.t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestVerifyChecksDerivedPaths(t *testing.T) {
	r := newRail(t, ibarp.PathsDerive, 8)
	r.peers[7].SetSL(3)
	r.wantVerdicts(tally{agree: 7, differ: 1})
}

func TestVerifyGoesOnAfterTheSADeclinesOnePath(t *testing.T) {
	r := newRail(t, ibarp.PathsAuto, 20)
	r.editAnswers(func(path hw.Path) (hw.Path, error) {
		const firstPeer = 8
		if path.DLID == firstPeer {
			return hw.Path{}, hw.ErrSADeclined
		}
		return path, nil
	})
	r.wantVerdicts(tally{agree: 19, unchecked: 1})
}

func TestVerifyStopsAskingAnSAThatIsSilent(t *testing.T) {
	r := newRail(t, ibarp.PathsAuto, 20)
	var asked atomic.Int32
	r.editAnswers(func(hw.Path) (hw.Path, error) {
		asked.Add(1)
		return hw.Path{}, hw.ErrSASilent
	})
	r.wantVerdicts(tally{unchecked: 20})
	if asked.Load() > 4 {
		t.Errorf("the silent SA was asked %d times", asked.Load())
	}
}

func TestVerifyAcceptsAnyOfAPortsLIDs(t *testing.T) {
	r := newRail(t, ibarp.PathsAuto, 2)
	for offset, want := range map[hw.LID]tally{1: {agree: 2}, 3: {agree: 2}, 4: {differ: 2}} {
		r.editAnswers(func(path hw.Path) (hw.Path, error) {
			path.DLID += offset
			return path, nil
		})
		r.wantVerdicts(want)
	}
}

func TestFlushReadsATargetWithinTheServersZone(t *testing.T) {
	node := controltest.NewNode(t)
	_, socket := controltest.Serve(t, node.Backend)
	flush := func(target string) (flushed int, err error) {
		node.Learn(t, "node02")
		err = api.Call(t.Context(), socket, api.Request{Op: api.OpFlush, Target: target}, func(reply api.Reply) error {
			flushed = *reply.Flushed
			return nil
		})
		return flushed, err
	}
	for _, target := range []string{"node02", "Node02.IB.internal.", "10-0-0-2.ip.ib.internal", "node02.ib0.via.ib.internal"} {
		if flushed, err := flush(target); flushed != 1 || err != nil {
			t.Errorf("%s: flushed %d nodes, %v", target, flushed, err)
		}
	}
	for _, target := range []string{"node02.svc", "node02.svc.ib.internal", "2.lid.ib.internal", "node02.example.org"} {
		if flushed, err := flush(target); api.CodeOf(err) != api.BadRequest {
			t.Errorf("%s: flushed %d nodes, %v; want a refusal", target, flushed, err)
		}
	}
}
