package doctor

import (
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func TestTakeover(t *testing.T) {
	listener := linux.Listener{Addr: netip.MustParseAddrPort("10.0.0.1:4420"), Owner: "nvmet_rdma"}
	const warned = "warn takeover 10.0.0.1"
	for name, c := range map[string]struct {
		change      func(*Facts, *api.OwnIP)
		want, words string
	}{
		"a listener within one adapter": {
			change: func(f *Facts, _ *api.OwnIP) { f.Listeners = []linux.Listener{listener} },
		},
		"a listener across two adapters": {
			change: func(f *Facts, _ *api.OwnIP) {
				f.Listeners = []linux.Listener{listener}
				f.Interfaces[1].Device = "mlx5_1"
			},
			want: "warn listener 10.0.0.1:4420", words: "nvmet_rdma",
		},
		"no stand-in": {
			change: func(_ *Facts, ip *api.OwnIP) { ip.StandIns = nil },
			want:   warned, words: "has heard ib0",
		},
		"no stand-in that is allowed": {
			change: func(f *Facts, ip *api.OwnIP) {
				ip.StandIns = nil
				f.Status.Takeover.Excluded = []string{"ib1"}
			},
			want: warned, words: "after `on`",
		},
		"no stand-in, while it is off": {
			change: func(f *Facts, ip *api.OwnIP) {
				ip.StandIns = nil
				f.Status.Takeover.On = false
			},
		},
		"no IP that may move": {
			change: func(f *Facts, _ *api.OwnIP) { f.Status.Takeover.IPs = nil },
			want:   "warn takeover", words: "no IP of this host",
		},
		"moved": {
			change: func(_ *Facts, ip *api.OwnIP) {
				ip.State = api.IPMoved
				ip.MovedTo = "ib1"
			},
			want: warned, words: "has moved to ib1",
		},
		"unanswered": {
			change: func(_ *Facts, ip *api.OwnIP) { ip.State = api.IPUnanswered },
			want:   warned, words: "rp_filter",
		},
		"arp_filter": {
			change: func(f *Facts, _ *api.OwnIP) { f.Kernel = &Kernel{FiltersARP: true} },
			want:   "warn takeover arp_filter", words: "third port",
		},
		"an IP that left with the carrier": {
			change: func(_ *Facts, ip *api.OwnIP) { ip.LeftWithCarrier = true },
			want:   "warn carrier ib0", words: "match-device=interface-name:ib0 and ignore-carrier=yes",
		},
		"LNet": {
			change: func(f *Facts, _ *api.OwnIP) { f.Kernel = &Kernel{LNetLoaded: true} },
			want:   "warn lnet", words: "lnetctl net show",
		},
		"LNet, with copies kept off an interface": {
			change: func(f *Facts, _ *api.OwnIP) {
				f.Kernel = &Kernel{LNetLoaded: true}
				f.Status.Takeover.Excluded = []string{"ib0"}
			},
		},
		"LNet, while it is off": {
			change: func(f *Facts, _ *api.OwnIP) {
				f.Kernel = &Kernel{LNetLoaded: true}
				f.Status.Takeover.On = false
			},
		},
	} {
		f := healthy()
		f.Status.Takeover = &api.Takeover{On: true, IPs: []api.OwnIP{
			{IP: netip.MustParseAddr("10.0.0.1"), Interface: "ib0", State: api.IPHome, StandIns: []string{"ib1"}},
		}}
		c.change(f, &f.Status.Takeover.IPs[0])
		if got, text := problems(t, f); got != c.want || !strings.Contains(text, c.words) {
			t.Errorf("%s: got %q: %s", name, got, text)
		}
	}
}

// kernelWith reads the settings of a machine on which these files hold 1.
func kernelWith(files ...string) *Kernel {
	root := fstest.MapFS{}
	for _, name := range files {
		root[name] = &fstest.MapFile{Data: []byte("1\n")}
	}
	return readKernel(Machine{
		Root:          root,
		CheckSubnets:  func() ([]linux.SubnetCheck, error) { return nil, nil },
		ReceiveBuffer: func() (granted, wanted int) { return 0, 0 },
	})
}

func TestLNetIsFoundAmongTheModules(t *testing.T) {
	if !kernelWith("sys/module/lnet/refcnt").LNetLoaded || kernelWith("sys/module/nfs/refcnt").LNetLoaded {
		t.Error("the module is missed, or another is taken for it")
	}
}

func TestProxyARP(t *testing.T) {
	for sysctls, want := range map[string]string{
		"ib1/proxy_arp ib1/forwarding":   "warn proxy_arp ib1",
		"all/proxy_arp ib0/forwarding":   "warn proxy_arp ib0",
		"ib1/proxy_arp":                  "",
		"ib1/forwarding":                 "",
		"eth0/proxy_arp eth0/forwarding": "",
	} {
		var files []string
		for sysctl := range strings.FieldsSeq(sysctls) {
			files = append(files, ipv4ConfDir+"/"+sysctl)
		}
		f := healthy()
		f.Kernel = kernelWith(files...)
		if got, text := problems(t, f); got != want {
			t.Errorf("%s: got %q: %s", sysctls, got, text)
		}
	}
}
