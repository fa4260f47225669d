package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

type cacheReport struct {
	Level1   []binding  `json:"level1"`
	Level2   []api.Node `json:"level2"`
	Uncached []string   `json:"uncached,omitempty"`
}

// A binding is an entry of level 1.
type binding struct {
	PKey hw.PKey     `json:"pkey"`
	IP   netip.Addr  `json:"ip"`
	GUID hw.GUID     `json:"guid,omitzero"`
	Name string      `json:"name,omitempty"`
	Age  api.Seconds `json:"age_seconds"`
}

func (a *app) cacheCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "cache [TARGET...]",
		Short:             "Show both levels of the cache, and its paths, with ages",
		Long:              "Show both levels of the cache, and its paths, with ages. Nothing is asked of the fabric.",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return a.cache(c.Context(), args) },
	}
}

func (a *app) fetchNodes(ctx context.Context, target string) ([]api.Node, error) {
	return collect(ctx, a, api.Request{Op: api.OpCache, Target: target}, func(r api.Reply) *api.Node { return r.Node })
}

func (a *app) cache(ctx context.Context, lists []string) (err error) {
	report := cacheReport{Level2: []api.Node{}}
	report.Uncached, err = forTargets(lists, func(target string) error {
		nodes, err := a.fetchNodes(ctx, target)
		report.Level2 = append(report.Level2, nodes...)
		return err
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(report.Level2, compareNodes)
	report.Level2 = slices.CompactFunc(report.Level2, func(m, n api.Node) bool { return m.GUID != 0 && m.GUID == n.GUID })
	report.Level1 = bindings(report.Level2)

	switch {
	case a.json:
		a.out.document(report)
	case len(report.Level2) > 0:
		a.out.level1(report.Level1)
		a.out.level2(report.Level2)
		a.out.cachedPaths(report.Level2)
	case len(lists) == 0:
		a.out.line("the cache is empty")
	}
	return a.reportUncached(report.Uncached).err()
}

func (a *app) reportUncached(targets []string) exitStatus {
	if len(targets) == 0 {
		return exitOK
	}
	(&printer{w: a.Stderr}).line("ibarpctl: %s: not in the cache", hostlist.Fold(targets))
	return exitFinding
}

func compareNodes(m, n api.Node) int {
	return cmp.Or(cmp.Compare(m.Name, n.Name), cmp.Compare(m.GUID, n.GUID))
}

func bindings(nodes []api.Node) []binding {
	all := []binding{}
	for _, node := range nodes {
		for _, e := range node.Endpoints {
			for _, ip := range e.IPs {
				all = append(all, binding{PKey: e.PKey.Partition(), IP: ip, GUID: node.GUID, Name: node.Name, Age: e.Age})
			}
		}
	}
	slices.SortFunc(all, func(b, c binding) int { return cmp.Or(cmp.Compare(b.PKey, c.PKey), b.IP.Compare(c.IP)) })
	return all
}

func (p *printer) level1(bindings []binding) {
	t := newTable("PKEY IP GUID NAME AGE")
	for _, b := range bindings {
		t.add(b.PKey, b.IP, known(b.GUID), b.Name, brief(b.Age))
	}
	p.line("Level 1: %s", counted(len(bindings), "IP"))
	p.table(t)
}

func (p *printer) level2(nodes []api.Node) {
	t := newTable("GUID NAME KIND GID LID QPN PKEY STATE REACHED AGE SERVICES")
	for _, n := range nodes {
		if len(n.Endpoints) == 0 {
			t.add(known(n.GUID), n.Name, "", "", "", "", "", "", "", "", "")
		}
		for _, e := range n.Endpoints {
			t.add(known(n.GUID), n.Name, e.Kind, e.GID, known(e.LID), known(e.QPN), e.PKey,
				either(e.Live, "live", "dead"), commas(e.Reached), brief(e.Age), serviceList(e.Services))
		}
	}
	p.paragraph()
	p.line("Level 2: %s", counted(len(nodes), "node"))
	p.table(t)
}

func serviceList(services []api.Service) string {
	texts := make([]string, len(services))
	for i, s := range services {
		texts[i] = s.Name + ":" + either(s.Port != 0, fmt.Sprint(s.Port), s.QPN.String())
	}
	return commas(texts)
}

func (p *printer) cachedPaths(nodes []api.Node) {
	t, count := newTable("NODE "+pathHeadings+" AGE"), 0
	for _, n := range nodes {
		for _, e := range n.Endpoints {
			for _, path := range e.Paths {
				t.add(append(pathCells(cmp.Or(n.Name, known(n.GUID)), path.Path), brief(path.Age))...)
				count++
			}
		}
	}
	if count > 0 {
		p.paragraph()
		p.line("Paths: %d", count)
		p.table(t)
	}
}
