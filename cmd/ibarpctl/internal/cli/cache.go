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

// A binding is an entry of level 1: an IP and the node that holds it.
type binding struct {
	PKey hw.PKey     `json:"pkey"`
	IP   netip.Addr  `json:"ip"`
	GUID hw.GUID     `json:"guid,omitzero"`
	Name string      `json:"name,omitempty"`
	Age  api.Seconds `json:"age_seconds"`
}

func cacheCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "cache [TARGET...]",
		Short:             "Show both levels of the cache, and its paths, with ages",
		Long:              "Show both levels of the cache, and its paths, with ages. This command sends nothing to the fabric.",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runCache(c.Context(), a, args) },
	}
}

// fetchNodes returns the cached nodes of a target, or all nodes if the target is "".
func (a *app) fetchNodes(ctx context.Context, target string) ([]api.Node, error) {
	request := api.Request{Op: api.OpCache, Target: target}
	return collect(ctx, a, request, func(r api.Reply) *api.Node { return r.Node })
}

func runCache(ctx context.Context, a *app, lists []string) error {
	nodes := []api.Node{}
	uncached, err := a.forCacheTargets(lists, func(target string) error {
		found, err := a.fetchNodes(ctx, target)
		nodes = append(nodes, found...)
		return err
	})
	if err != nil {
		return err
	}
	nodes = sortedAndDistinct(nodes)
	report := cacheReport{Level1: bindingsOf(nodes), Level2: nodes, Uncached: uncached}

	switch {
	case a.json:
		a.out.document(report)
	case len(nodes) > 0:
		report.printLevel1(a.out)
		report.printLevel2(a.out)
		report.printPaths(a.out)
	case len(lists) == 0:
		a.out.line("the cache is empty")
	}
	warnOfUncached(a, uncached)
	if len(uncached) > 0 {
		return exitFinding.err()
	}
	return nil
}

func warnOfUncached(a *app, targets []string) {
	if len(targets) > 0 {
		a.warn("%s: not in the cache", hostlist.Fold(targets))
	}
}

// sortedAndDistinct sorts nodes by name, and keeps one copy of a node that several targets have led to.
func sortedAndDistinct(nodes []api.Node) []api.Node {
	slices.SortStableFunc(nodes, func(a, b api.Node) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.GUID, b.GUID))
	})
	return slices.CompactFunc(nodes, func(a, b api.Node) bool { return a.GUID != 0 && a.GUID == b.GUID })
}

func bindingsOf(nodes []api.Node) []binding {
	all := []binding{}
	for _, node := range nodes {
		for _, e := range node.Endpoints {
			for _, ip := range e.IPs {
				all = append(all, binding{PKey: e.PKey.Partition(), IP: ip, GUID: node.GUID, Name: node.Name, Age: e.Age})
			}
		}
	}
	slices.SortFunc(all, func(a, b binding) int {
		return cmp.Or(cmp.Compare(a.PKey, b.PKey), a.IP.Compare(b.IP))
	})
	return all
}

func (r cacheReport) printLevel1(p *printer) {
	t := newTable("PKEY IP GUID NAME AGE")
	for _, b := range r.Level1 {
		t.add(b.PKey, b.IP, known(b.GUID), b.Name, brief(b.Age))
	}
	p.line("Level 1: %s", counted(len(r.Level1), "IP"))
	p.table(t)
}

func (r cacheReport) printLevel2(p *printer) {
	t := newTable("GUID NAME KIND GID LID QPN PKEY STATE REACHED AGE SERVICES")
	for _, n := range r.Level2 {
		if len(n.Endpoints) == 0 {
			t.add(known(n.GUID), n.Name, "", "", "", "", "", "", "", "", "")
		}
		for _, e := range n.Endpoints {
			state := "dead"
			if e.Live {
				state = "live"
			}
			t.add(known(n.GUID), n.Name, e.Kind, e.GID, known(e.LID), known(e.QPN), e.PKey,
				state, commas(e.Reached), brief(e.Age), serviceList(e.Services))
		}
	}
	p.paragraph()
	p.line("Level 2: %s", counted(len(r.Level2), "node"))
	p.table(t)
}

// serviceList writes each service as NAME:PORT or NAME:QPN.
func serviceList(services []api.Service) string {
	texts := make([]string, len(services))
	for i, s := range services {
		if s.Port != 0 {
			texts[i] = fmt.Sprintf("%s:%d", s.Name, s.Port)
		} else {
			texts[i] = fmt.Sprintf("%s:%v", s.Name, s.QPN)
		}
	}
	return commas(texts)
}

func (r cacheReport) printPaths(p *printer) {
	t := newTable("NODE " + pathHeadings + " AGE")
	count := 0
	for _, n := range r.Level2 {
		node := cmp.Or(n.Name, known(n.GUID))
		for _, e := range n.Endpoints {
			for _, path := range e.Paths {
				row := append(pathRow(node, path.Path), brief(path.Age))
				t.add(row...)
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
