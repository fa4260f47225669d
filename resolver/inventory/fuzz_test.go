package inventory

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

func FuzzHosts(f *testing.F) { fuzzParser(f, newHostsParser, "hosts") }
func FuzzNeigh(f *testing.F) { fuzzParser(f, newNeighParser, "neigh") }
func FuzzIbacm(f *testing.F) { fuzzParser(f, newACMParser, "ibacm_hosts.data") }

func FuzzIbnetdiscover(f *testing.F) {
	fuzzParser(f, newDumpParser, "ibnetdiscover", "ibnetdiscover-grouped", "ibnetdiscover-ports")
}

// fuzzParser gives every input to one parser, whatever it looks like.
func fuzzParser(f *testing.F, form format, seeds ...string) {
	for _, name := range seeds {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		rep := new(report)
		if parsed, err := parse("a", text, form, rep); err == nil {
			checkJoin(t, []*file{parsed}, rep)
		}
	})
}

// FuzzJoin takes several files, with form feeds between them, through detection too.
func FuzzJoin(f *testing.F) {
	f.Add(sample(f, "hosts") + "\f" + sample(f, "neigh") + "\f" + sample(f, "ibacm_hosts.data") + "\f" + sample(f, "ibnetdiscover-ports"))
	f.Add("1.0.0.1 a b\n1.0.0.2 c\fa fe80::1 1\nc fe80::1 2\n1.0.0.1 fe80::2\f" + listed("b", 1, 2, 3) + "\f" + neighbour("1.0.0.2", 1, 1))
	f.Fuzz(func(t *testing.T, texts string) {
		rep := new(report)
		var files []*file
		for text := range strings.SplitSeq(texts, "\f") {
			if parsed, err := read("a", text, rep); err == nil {
				files = append(files, parsed)
			}
		}
		checkJoin(t, files, rep)
	})
}

func checkJoin(t *testing.T, files []*file, rep *report) {
	inv := join(files, rep)
	checkConsistent(t, inv)
	inv.Topology() // It is built at the first call, which must not panic.
	if summary := inv.report.String(); len(summary) > 8192 || strings.ContainsFunc(summary, unicode.IsControl) {
		t.Errorf("summary is not a short line of text: %q", summary)
	}
}

// checkConsistent checks that the indexes and the hosts say the same.
func checkConsistent(t *testing.T, inv *Inventory) {
	t.Helper()
	for name := range inv.byName {
		for _, b := range inv.Bindings(name) {
			if !query.ValidName(name) {
				t.Errorf("%q is not a valid name", name)
			}
			own := inv.Bindings(b.Host.Name)
			leadsBack := slices.ContainsFunc(own, func(o Binding) bool { return o.Host == b.Host })
			if !leadsBack && len(own) < maxAddresses {
				t.Errorf("%q leads to a host that the host's own name does not lead to", name)
			}
			if slices.ContainsFunc(slices.Concat(b.IPs, b.Implied), func(ip netip.Addr) bool { return inv.ByIP(ip) != b.Host }) {
				t.Errorf("%q has an IP that is not %q's", name, b.Host.Name)
			}
		}
	}
	for port := range inv.byPort {
		if port == 0 || !slices.Contains(inv.ByPort(port).Ports, port) {
			t.Errorf("port %s leads to a host without it", port)
		}
	}
	for h := range inv.Hosts() {
		checkHost(t, inv, h)
	}
}

func checkHost(t *testing.T, inv *Inventory, h *Host) {
	t.Helper()
	if len(h.IPs) > maxAddresses || len(h.Endpoints) > maxAddresses || !slices.IsSorted(h.Ports) {
		t.Errorf("%+v is too large, or out of order", h)
	}
	for i, ip := range h.IPs {
		if !isPeerIP(ip) || inv.ByIP(ip) != h || slices.Index(h.IPs, ip) != i {
			t.Errorf("%s is not %q's alone, once", ip, h.Name)
		}
	}
	for _, e := range h.Endpoints {
		for _, ip := range e.IPs {
			if inv.ByIP(ip) != h {
				t.Errorf("%s is on an endpoint of %q, but another host's", ip, h.Name)
			}
		}
		if !slices.Contains(h.Ports, e.GID.GUID()) || inv.ByPort(e.GID.GUID()) == nil {
			t.Errorf("port of %s is not listed", e.GID)
		}
	}
}
