package doctor

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/test/controltest"
)

const wantedBuffer = 8 << 20

// machine returns a Machine with the given files and interfaces, and nothing else wrong with it.
func machine(files map[string]string, interfaces ...hw.Interface) Machine {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return Machine{
		Interfaces:     func() ([]hw.Interface, error) { return slices.Clone(interfaces), nil },
		Ports:          func() ([]hw.Port, error) { return nil, nil },
		CheckRawAccess: func() error { return nil },
		QueryPath:      func(context.Context, hw.PathQuery) (hw.Path, error) { return hw.Path{}, nil },
		IbacmRunning:   func() bool { return false },
		CheckSubnets:   func() ([]linux.SubnetCheck, error) { return nil, nil },
		ReceiveBuffer:  func() (granted, wanted int) { return 0, wantedBuffer },
		Root:           root,
	}
}

func TestKernelSettings(t *testing.T) {
	const thresholds = "sysctl -w net.ipv4.neigh.default.gc_thresh1=2048 " +
		"net.ipv4.neigh.default.gc_thresh2=4096 net.ipv4.neigh.default.gc_thresh3=8192\n"
	defaults := map[string]string{"proc/sys/net/core/rmem_max": "212992"}
	for _, family := range []string{"ipv4", "ipv6"} {
		for n, value := range map[string]string{"1": "128", "2": "512", "3": "1024"} {
			defaults["proc/sys/net/"+family+"/neigh/default/gc_thresh"+n] = value
		}
	}
	knows := func(f *Facts, ips int) { f.Status.Engine.Counters.Level1.Entries = ips }
	overflowed := func(f *Facts) {
		const statistics = "entries  allocs table_fulls\n00000400 00000500 0000000a\n00000400 00000009 00000010"
		kernel := readKernel(machine(map[string]string{"proc/net/stat/arp_cache": statistics}))
		f.Kernel.Neighbours[0].Overflows = kernel.Neighbours[0].Overflows
	}
	shares := func(fix string, interfaces ...string) func(*Facts) {
		return func(f *Facts) {
			subnet := netip.MustParsePrefix("10.0.0.0/24")
			f.Kernel.Subnets = []linux.SubnetCheck{{Sysctl: "rp_filter", Subnet: subnet, Interfaces: interfaces, Fix: fix}}
		}
	}

	withDefaults := func() *Facts {
		f := healthy()
		f.Kernel = readKernel(machine(defaults))
		f.Kernel.GrantedBuffer = wantedBuffer
		return f
	}

	runCases(t, withDefaults, map[string]diagnosisCase{
		"small cluster": {func(f *Facts) { knows(f, 512) }, "", ""},
		"large cluster": {func(f *Facts) { knows(f, 2000) }, "warn gc_thresh ipv4", thresholds},
		"large table": {
			change: func(f *Facts) {
				knows(f, 2000)
				f.Kernel.Neighbours[0] = NeighbourTable{ipv4, 2048, 4096, 8192, 26}
			},
		},
		"only the limit": {
			change: func(f *Facts) {
				knows(f, 513)
				f.Kernel.Neighbours[0].Hard = 65536
			},
			want:  "warn gc_thresh ipv4",
			words: "gc_thresh3=65536",
		},
		"table was full": {overflowed, "warn gc_thresh ipv4", "26 since boot " + thresholds},
		"table is not shown": {
			change: func(f *Facts) {
				knows(f, 2000)
				f.Kernel.Neighbours = readKernel(machine(nil)).Neighbours
			},
		},
		"IPv6 too": {func(f *Facts) {
			knows(f, 2000)
			f.Interfaces[1].Prefixes[0] = netip.MustParsePrefix("fd00::1/64")
		}, "warn gc_thresh ipv4, warn gc_thresh ipv6", "net.ipv6.neigh.default.gc_thresh3=8192"},

		"small buffer": {
			change: func(f *Facts) {
				f.Kernel.GrantedBuffer = 212992
			},
			want:  "warn rmem_max",
			words: "sysctl -w net.core.rmem_max=8388608 && systemctl restart ibarp\n",
		},
		"limit rose late": {
			change: func(f *Facts) {
				f.Kernel.GrantedBuffer, f.Kernel.MaxBuffer = 212992, 16<<20
			},
			want:  "warn rmem_max",
			words: "it systemctl restart ibarp\n",
		},
		"no socket": {
			change: func(f *Facts) {
				f.Kernel.GrantedBuffer = 0
			},
			want:  "warn rmem_max",
			words: "sysctl -w net.core.rmem_max=8388608\n",
		},
		"no socket, but OK":  {func(f *Facts) { f.Kernel.GrantedBuffer, f.Kernel.MaxBuffer = 0, wantedBuffer }, "", ""},
		"limit is not shown": {func(f *Facts) { f.Kernel.GrantedBuffer, f.Kernel.MaxBuffer = 0, 0 }, "", ""},

		"shared subnet":     {shares("sysctl -w x=2", "ib0", "ib1"), "fail rp_filter 10.0.0.0/24", "sysctl -w x=2\n"},
		"shared well":       {shares("", "ib0", "ib1"), "", ""},
		"shared by others":  {shares("sysctl -w x=2", "ib2", "ib3"), "", ""},
		"routes are closed": {func(f *Facts) { f.Kernel.SubnetsErr = errors.New("denied") }, "fail sysctls", "denied"},
	})
}

func TestAHostWithOnlyRoCE(t *testing.T) {
	m := machine(map[string]string{"sys/class/infiniband/mlx5_0/ports/1/link_layer": "Ethernet"})
	got, text := problems(t, Gather(t.Context(), controltest.SocketPath(t), m))
	namesEthernet := strings.Contains(text, "mlx5_0, run over Ethernet: ibarp needs IPoIB")
	if got != "fail server, fail interfaces" || !namesEthernet || strings.Contains(text, "modprobe") {
		t.Errorf("got %q:\n%s", got, text)
	}

	m.Ports = func() ([]hw.Port, error) { return make([]hw.Port, 1), nil }
	if _, text := problems(t, Gather(t.Context(), controltest.SocketPath(t), m)); !strings.Contains(text, "modprobe ib_ipoib") {
		t.Errorf("with an InfiniBand port too:\n%s", text)
	}
}
