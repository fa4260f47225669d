package doctor

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/control"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

// deriveFinding runs the check against a server on a rail with three alike peers, after a change to that rail.
func deriveFinding(t *testing.T, mode ibarp.PathMode, change func(*sim.Rail, func(sim.PortConfig) *sim.Port)) Finding {
	fabric := sim.New(1)
	rail := fabric.AddRail(0)
	addPort := func(cfg sim.PortConfig) *sim.Port { return fabric.AddHost().AddPort(rail, cfg) }
	host := fabric.AddHost()
	host.AddInterface(host.AddPort(rail, sim.PortConfig{}), sim.InterfaceConfig{Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}})
	for range 3 {
		addPort(sim.PortConfig{})
	}
	change(rail, addPort)

	engine := ibarp.New(host, ibarp.Config{Paths: mode})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := engine.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	controltest.Eventually(t, "the engine has its interface", func() bool { return len(engine.Status().Interfaces) == 1 })
	_, socket := controltest.Serve(t, control.Backend{Engine: engine})
	findings := Diagnose(Gather(t.Context(), socket, machine(nil)))
	return findings[slices.IndexFunc(findings, func(f Finding) bool { return f.Check == "derive" })]
}

func TestWhetherDerivingIsSafe(t *testing.T) {
	type addPort = func(sim.PortConfig) *sim.Port
	otherSL := func(_ *sim.Rail, add addPort) { add(sim.PortConfig{}).SetSL(3) }
	for name, tt := range map[string]struct {
		mode   ibarp.PathMode
		change func(*sim.Rail, addPort)
		want   Result
		words  string
	}{
		"uniform": {ibarp.PathsDerive, func(*sim.Rail, addPort) {}, OK, "is safe: among the SA's 4 paths"},
		"a slow switch": {
			ibarp.PathsDerive,
			func(rail *sim.Rail, _ addPort) { rail.AddSwitch("edge", sim.PortConfig{MTU: 1024, Rate: 10 * hw.Gbps}) },
			OK, "is safe: ",
		},
		"a virtual function": {
			ibarp.PathsDerive,
			func(_ *sim.Rail, add addPort) { add(sim.PortConfig{LID: 2, Virtual: true}) },
			OK, "is safe: ",
		},
		"another SL":            {ibarp.PathsDerive, otherSL, Fail, "has sl=3, and the path to"},
		"another SL by default": {ibarp.PathsAuto, otherSL, OK, "is not safe"},
		"another MTU":           {ibarp.PathsDerive, func(_ *sim.Rail, add addPort) { add(sim.PortConfig{MTU: 2048}) }, Warn, "has mtu=2048"},
		"no tables":             {ibarp.PathsDerive, func(rail *sim.Rail, _ addPort) { rail.SetTablePolicy(sim.RefuseTables) }, Skip, "gave no table"},
		"paths off":             {ibarp.PathsOff, otherSL, Skip, "paths are off"},
	} {
		t.Run(name, func(t *testing.T) {
			got := deriveFinding(t, tt.mode, tt.change)
			needsFix := got.Result == Warn || got.Result == Fail
			if got.Result != tt.want || !strings.Contains(got.Detail, tt.words) || needsFix != (got.Fix != "") {
				t.Errorf("got %+v, want %s with %q", got, tt.want, tt.words)
			}
		})
	}
}
