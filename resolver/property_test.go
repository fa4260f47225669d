package resolver

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

var seeds = flag.Uint64("seeds", 40, "the number of made-up clusters")

func TestNoNameGivesAnotherMachinesAddress(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := newCluster(seed)
			files := c.files()
			defer func() {
				if t.Failed() {
					t.Logf("the files:\n%s", strings.Join(files, "\n---\n"))
				}
			}()
			c.askAll(t, New(Config{Inventory: source(t, files...)}), true)
			inWorld(t, ibarp.Config{}, func(w *world) {
				hosts := c.build(w)
				r := w.resolver(nil, files...)
				c.askAll(w.T, r, true)
				for range 2 {
					c.disturb(hosts)
					time.Sleep(3 * ibarp.DefaultRefresh)
					c.askAll(w.T, r, false)
				}
			})
		})
	}
}

func (c *cluster) build(w *world) map[int]*sim.Host {
	hosts := map[int]*sim.Host{}
	for n := firstHost; n <= lastHost; n++ {
		hosts[n] = w.legacy(n)
	}
	for _, ip := range slices.Sorted(maps.Values(c.floats)) {
		interfaceFor(hosts[c.owner[ip]], ip).AddIP(prefixes(ip + "/32")[0])
	}
	for _, n := range c.hosts(c.random.IntN(5)) {
		w.start(hosts[n], ibarp.Config{Name: nodeName(n)})
	}
	return hosts
}

func interfaceFor(h *sim.Host, ip string) *sim.Interface {
	return h.Interfaces()[netip.MustParseAddr(ip).As4()[2]]
}

// disturb moves the floating IPs or takes them away, and pulls some cables.
func (c *cluster) disturb(hosts map[int]*sim.Host) {
	for _, ip := range slices.Sorted(maps.Values(c.floats)) {
		if n, held := c.owner[ip]; held {
			interfaceFor(hosts[n], ip).RemoveIP(netip.MustParseAddr(ip))
		}
		delete(c.owner, ip)
		if !c.oneIn(3) {
			c.owner[ip] = c.hosts(1)[0]
			interfaceFor(hosts[c.owner[ip]], ip).AddIP(prefixes(ip + "/32")[0])
		}
	}
	for _, n := range c.hosts(4) {
		portOf(hosts[n], c.random.IntN(2)).Unplug()
	}
}

// askAll asks for every name and IP in any order, since an answer must not depend on what was asked before.
func (c *cluster) askAll(t *testing.T, r *Resolver, allWell bool) {
	targets := slices.Concat(slices.Sorted(maps.Keys(c.means)), slices.Sorted(maps.Keys(c.floats)), slices.Sorted(maps.Keys(c.owner)))
	for _, what := range c.shuffled(targets) {
		node, err := ask(t.Context(), r, what, query.Query{LIDs: c.oneIn(2)})
		if fault := c.faultIn(what, node, r.engine != nil); err == nil && fault != "" {
			t.Errorf("%s %s: %q", what, fault, show(node))
		}
		if due := slices.Contains(c.due, what) || c.floats[what] != ""; allWell && due && (err != nil || len(node.Endpoints) == 0) {
			t.Errorf("%s gives nothing: %v", what, err)
		}
	}
}

// faultIn says what is wrong with an answer, if anything.
func (c *cluster) faultIn(what string, node *query.Answer, live bool) string {
	allowed, floating := c.means[what], c.floats[what]
	if n, isIP := c.owner[what]; isIP || floating != "" {
		allowed = []int{cmp.Or(n, c.owner[floating])}
	}
	given := map[int]bool{}
	for i, e := range node.Endpoints {
		if i == 0 && floating != "" && len(e.IPs) > 0 && e.IPs[0].String() != floating && !live {
			return "does not give its own IP"
		}
		if port := int(e.GID.GUID() >> 4); port != 0 {
			given[port] = true
		}
		if len(e.IPs) > 0 && (live || c.owner[e.IPs[0].String()] != 0) { // without a fabric, nothing says that the proxy is off it
			given[c.owner[e.IPs[0].String()]] = true
		}
	}
	for n := range given {
		if !slices.Contains(allowed, n) || len(given) > 1 {
			return fmt.Sprintf("gives hosts %v, not one of %v", slices.Sorted(maps.Keys(given)), allowed)
		}
	}
	return ""
}
