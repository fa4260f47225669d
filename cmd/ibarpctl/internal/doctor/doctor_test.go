package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

// healthy returns the facts of a host with two ports and nothing wrong.
func healthy() *Facts {
	f := &Facts{Status: &api.Status{DNS: ":1053", Engine: &api.Engine{}}, Zone: "ib.internal", Probes: map[string]api.Probe{}}
	for n, name := range []string{"ib0", "ib1"} {
		f.Interfaces = append(f.Interfaces, api.Interface{
			Name: name, Device: "mlx5_0", Port: uint8(n + 1), State: "active", Carrier: true, Up: true,
			GID: hw.NewGID(hw.DefaultPrefix, hw.GUID(n+1)), PKey: hw.DefaultPKey,
			Prefixes: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.0.%d.1/24", n))},
		})
		f.Probes[name] = api.Probe{Asked: "node02", Answered: true, Delivered: true}
	}
	return f
}

// problems returns the names of the failures and warnings, and their text. It checks that each has a fix.
func problems(t *testing.T, f *Facts) (names, text string) {
	t.Helper()
	var all []string
	for _, finding := range Diagnose(f) {
		isProblem := finding.Result == Fail || finding.Result == Warn
		if isProblem != (finding.Fix != "") || strings.Contains(finding.Detail+finding.Fix, "%!") {
			t.Errorf("badly formed: %+v", finding)
		}
		if isProblem {
			all = append(all, strings.TrimSpace(fmt.Sprint(finding.Result, " ", finding.Check, " ", finding.Subject)))
			text += finding.Detail + " " + finding.Fix + "\n"
		}
	}
	return strings.Join(all, ", "), text
}

// A diagnosisCase changes the facts of a healthy host, and says what doctor should then find.
type diagnosisCase struct {
	change func(*Facts)
	// want lists the failures and warnings, and their text must contain words.
	want, words string
}

func runCases(t *testing.T, start func() *Facts, cases map[string]diagnosisCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := start()
			c.change(f)
			got, text := problems(t, f)
			if got != c.want || !strings.Contains(text, c.words) {
				t.Errorf("got %q, want %q with %q in:\n%s", got, c.want, c.words, text)
			}
		})
	}
}

func TestDiagnose(t *testing.T) {
	down := func(f *Facts, state string) {
		i := &f.Interfaces[1]
		i.State = state
		i.Carrier = false
		i.Up = false
		delete(f.Probes, i.Name)
	}
	probe := func(p api.Probe) func(*Facts) { return func(f *Facts) { f.Probes["ib1"] = p } }
	noAccess := probe(api.Probe{SAError: "denied", NoSAAccess: true})

	runCases(t, healthy, map[string]diagnosisCase{
		"healthy":     {func(*Facts) {}, "", ""},
		"files alone": {func(f *Facts) { f.Status.Engine, f.Interfaces = nil, nil }, "", ""},
		"not ready":   {func(f *Facts) { f.Status.Engine.NotReady = "no guid" }, "fail server", "no guid"},
		"cable":       {func(f *Facts) { down(f, "down") }, "fail port ib1", "ibstat mlx5_0 2"},
		"spare port": {
			change: func(f *Facts) {
				down(f, "down")
				f.Interfaces[1].Prefixes = nil
			},
			want:  "warn port ib1",
			words: "cable",
		},
		"never had SM":  {func(f *Facts) { down(f, "init") }, "fail port ib1, fail sm ib1", "opensm"},
		"link set down": {func(f *Facts) { down(f, "active") }, "fail port ib1", "ip link set ib1 up"},
		"no IP":         {func(f *Facts) { f.Interfaces[1].Prefixes = nil }, "warn port ib1", "ip addr add"},
		"SM stopped":    {probe(api.Probe{SAError: "silent"}), "fail sm ib1", "does not answer"},
		"no umad":       {noAccess, "fail umad ib1", "/dev/infiniband/umad"},
		"needs no umad": {
			change: func(f *Facts) {
				noAccess(f)
				f.Status.Engine.Paths = "off"
			},
		},
		"group blocked": {probe(api.Probe{Asked: "node02", Answered: true}), "fail extended-group ib1", "mark"},
		"only unicast":  {probe(api.Probe{UnicastOnly: 2}), "fail extended-group ib1", "unicast"},
		"peer is dead":  {probe(api.Probe{Asked: "node02"}), "warn extended-group ib1", "node02"},
		"no aware peer": {probe(api.Probe{}), "", ""},
		"flux": {
			change: func(f *Facts) {
				f.Interfaces[0].AnswersForSiblings = true
			},
			want:  "fail arp_ignore ib0",
			words: "all.arp_ignore=1",
		},
		"single port": {
			change: func(f *Facts) {
				f.Interfaces = f.Interfaces[:1]
				f.Interfaces[0].AnswersForSiblings = true
			},
		},
		"two partitions": {func(f *Facts) {
			f.Interfaces[0].AnswersForSiblings = true
			f.Interfaces[0].PKey = 0x8001
		}, "", ""},
		"no adapter": {func(f *Facts) { f.Interfaces = nil }, "fail interfaces", "simulate"},
		"no IPoIB": {
			change: func(f *Facts) {
				f.Interfaces, f.Ports = nil, make([]hw.Port, 1)
			},
			want:  "fail interfaces",
			words: "modprobe ib_ipoib",
		},
		"ibacm": {func(f *Facts) { f.Status.KernelPaths, f.IbacmRunning = true, true }, "warn ibacm", "disable"},
	})
}

func TestWithNoServerItExaminesTheMachine(t *testing.T) {
	fabric := sim.New(1)
	host := fabric.AddHost()
	rail := fabric.AddRail(0)
	var interfaces []hw.Interface
	for n := range 2 {
		prefixes := []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.0.%d.1/24", n))}
		port := host.AddPort(rail, sim.PortConfig{})
		i := host.AddInterface(port, sim.InterfaceConfig{Prefixes: prefixes, AnswersForSiblings: n == 0})
		if n == 1 {
			i.Port().Unplug()
		}
		interfaces = append(interfaces, i.State())
	}
	socket := controltest.SocketPath(t)
	m := machine(nil, interfaces...)
	m.CheckRawAccess = func() error { return errors.New("denied") }
	m.QueryPath = func(context.Context, hw.PathQuery) (hw.Path, error) { return hw.Path{}, hw.ErrSASilent }
	got, text := problems(t, Gather(t.Context(), socket, m))
	const want = "fail server, warn capabilities, fail port ib1, fail sm ib0, fail arp_ignore ib0"
	if got != want || !strings.Contains(text, socket) {
		t.Errorf("got %q, want %q:\n%s", got, want, text)
	}
}
