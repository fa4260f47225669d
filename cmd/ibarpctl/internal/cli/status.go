package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show this node's identity, ports, groups and counters",
		Long:  "Show this node's identity, ports, groups and counters.\n\nThe exit status is 4 if the server runs but is not ready.",
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return a.status(c.Context()) },
	}
}

func (a *app) status(ctx context.Context) error {
	status, err := a.fetchStatus(ctx)
	if err != nil {
		return err
	}
	if a.json {
		a.out.document(status)
	} else {
		a.printStatus(status)
	}
	if status.Engine != nil && status.Engine.NotReady != "" {
		return exitTryAgain.err()
	}
	return nil
}

func (a *app) printStatus(s api.Status) {
	summary := newTable("")
	summary.add("Server", fmt.Sprintf("%s, up %v, version %s", a.socket(), brief(s.Uptime), s.Version))
	summary.add("DNS", s.Zone+" on "+cmp.Or(s.DNS, "no plain listener"))
	e := s.Engine
	if e == nil {
		summary.add("Fabric", `not used ("interfaces none")`)
		a.out.table(summary)
		return
	}
	summary.add("Node", cmp.Or(e.Name, "no name")+", GUID "+cmp.Or(known(e.GUID), "not chosen yet"))
	summary.add("Fabric", either(e.NotReady == "", "ready", "NOT READY: "+e.NotReady)+either(s.Simulated, " (simulated)", ""))
	takeover := cmp.Or(s.Takeover, new(api.Takeover))
	summary.add("Options", fmt.Sprintf("paths %s, refresh %v, capacity %d%s%s%s",
		e.Paths, e.Refresh.Duration(), e.Capacity, either(e.Mark, ", mark", ""), either(s.KernelPaths, ", kernel_paths", ""),
		either(takeover.On, ", takeover", "")))
	if e.AwareWindow > 0 { // the release has none
		summary.add("Window", fmt.Sprintf("%v for aware peers, %v for legacy ones", brief(e.AwareWindow), brief(e.LegacyWindow)))
	}
	for _, ip := range takeover.IPs {
		if ip.State != api.IPHome {
			summary.add("Takeover", ip)
		}
	}
	a.out.table(summary)
	if len(e.Interfaces) > 0 {
		a.out.interfaces(e.Interfaces)
	}
	a.out.counters(e.Counters)
}

func (p *printer) interfaces(interfaces []api.Interface) {
	ports := newTable("INTERFACE PORT STATE GID LID QPN PKEY GBPS SM IP")
	groups := newTable("INTERFACE STANDARD-GROUP EXTENDED-GROUP HEARD SA-TIME PATHS")
	for _, i := range interfaces {
		state := either(i.State == "active" && !i.Carrier, "no-carrier", either(i.Rejoining && i.Up, "rejoining", i.State))
		ports.add(i.Name, i.PortID(), state, i.GID, known(i.LID), i.QPN, i.PKey, known(i.Rate), known(i.SMLID), commas(i.Prefixes))
		groups.add(i.Name, i.StandardGroup, i.ExtendedGroup, i.HeardExtended, known(brief(i.SARoundTrip)), either(i.Deriving, "derived", "asked"))
	}
	p.paragraph()
	p.table(ports)
	p.paragraph()
	p.table(groups)
}

func (p *printer) counters(c api.Counters) {
	t := newTable("")
	t.add("Level 1", fmt.Sprintf("%s; hits %d, misses %d", counted(c.Level1.Entries, "IP"), c.Level1.Hits, c.Level1.Misses))
	t.add("Level 2", fmt.Sprintf("%s with %s; hits %d, misses %d, evictions %d",
		counted(c.Level2.Entries, "node"), counted(c.Endpoints, "endpoint"), c.Level2.Hits, c.Level2.Misses, c.Evictions))
	t.add("Endpoints", tally(c.EndpointStates))
	t.add("Waiting", counted(c.Pending, "question"))
	t.add("Published", counted(c.Services, "service"))
	for _, flow := range slices.Sorted(maps.Keys(c.Messages)) {
		t.add("ARP "+flow, tally(c.Messages[flow]))
	}
	t.add("SA queries", tally(c.PathQueries)+either(c.PathLatency > 0, fmt.Sprintf("; %v on average", brief(c.PathLatency)), ""))
	t.add("Dropped", tally(c.Drops))
	t.add("Conflicts", tally(c.Conflicts))
	p.paragraph()
	p.table(t)
}

// tally lists the counts that are not zero.
func tally(counts map[string]uint64) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		if counts[key] > 0 {
			items = append(items, fmt.Sprint(key, " ", counts[key]))
		}
	}
	return cmp.Or(strings.Join(items, ", "), "none")
}
