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

func statusCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show this node's identity, ports, groups and counters",
		Long:  "Show this node's identity, ports, groups and counters.\n\nThe exit status is 4 if the server runs but is not ready.",
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return runStatus(c.Context(), a) },
	}
}

func runStatus(ctx context.Context, a *app) error {
	status, err := a.fetchStatus(ctx)
	if err != nil {
		return err
	}
	if a.json {
		a.out.document(status)
	} else {
		printStatus(a.out, a.socket(), status)
	}
	if status.Engine != nil && status.Engine.NotReady != "" {
		return exitTryAgain.err()
	}
	return nil
}

func printStatus(p *printer, socket string, s api.Status) {
	p.table(summaryTable(socket, s))
	if s.Engine == nil {
		return
	}
	if len(s.Engine.Interfaces) > 0 {
		p.paragraph()
		p.table(portTable(s.Engine.Interfaces))
		p.paragraph()
		p.table(groupTable(s.Engine.Interfaces))
	}
	p.paragraph()
	p.table(counterTable(s.Engine.Counters))
}

func summaryTable(socket string, s api.Status) *table {
	t := newTable("")
	t.add("Server", fmt.Sprintf("%s, up %v, version %s", socket, brief(s.Uptime), s.Version))
	t.add("DNS", s.Zone+" on "+cmp.Or(s.DNS, "no plain listener"))
	e := s.Engine
	if e == nil {
		t.add("Fabric", `not used ("interfaces none")`)
		return t
	}
	name := cmp.Or(e.Name, "no name")
	guid := cmp.Or(known(e.GUID), "not chosen yet")
	t.add("Node", name+", GUID "+guid)
	t.add("Fabric", fabricState(s))
	t.add("Options", optionList(s))
	t.add("Window", fmt.Sprintf("%v for aware peers, %v for legacy ones", brief(e.AwareWindow), brief(e.LegacyWindow)))
	if len(e.Published) > 0 {
		t.add("Publishes", publishedList(e.Published))
	}
	if k := s.KernelARP; k != nil {
		t.add("Kernel ARP", fmt.Sprintf("entries %d; requests answered %d, left to the kernel %d", k.Entries, k.Answered, k.Declined))
	}
	if s.Traps != nil {
		t.add("Traps", subscriptionList(s.Traps.Ports))
	}
	if s.Takeover != nil {
		for _, ip := range s.Takeover.IPs {
			if ip.State != api.IPHome {
				t.add("Takeover", ip)
			}
		}
	}
	return t
}

func publishedList(services []api.Service) string {
	var items []string
	for _, s := range services {
		if s.Port != 0 {
			items = append(items, fmt.Sprintf("%s on port %d", s.Name, s.Port))
		} else {
			items = append(items, fmt.Sprintf("%s on QPN %v", s.Name, s.QPN))
		}
	}
	return strings.Join(slices.Compact(items), ", ")
}

func subscriptionList(ports []api.TrapPort) string {
	var items []string
	for _, p := range ports {
		state := "is subscribed"
		if !p.Subscribed {
			state = "is NOT subscribed: " + cmp.Or(p.Problem, "it is asking the SA")
		}
		items = append(items, p.PortID().String()+" "+state)
	}
	return cmp.Or(strings.Join(items, "; "), "no port is active")
}

func fabricState(s api.Status) string {
	state := "ready"
	if s.Engine.NotReady != "" {
		state = "NOT READY: " + s.Engine.NotReady
	}
	if s.Simulated {
		state += " (simulated)"
	}
	return state
}

// optionList gives the options in the Corefile's words.
func optionList(s api.Status) string {
	e := s.Engine
	list := fmt.Sprintf("paths %s, refresh %v, capacity %d", e.Paths, e.Refresh.Duration(), e.Capacity)
	if e.Mark {
		list += ", mark"
	}
	if s.KernelPaths {
		list += ", kernel_paths"
	}
	if s.KernelARP != nil {
		list += ", kernel_arp"
	}
	if s.Traps != nil {
		list += ", traps"
	}
	if s.Takeover != nil && s.Takeover.On {
		list += ", takeover"
	}
	return list
}

func portTable(interfaces []api.Interface) *table {
	t := newTable("INTERFACE PORT STATE GID LID QPN PKEY GBPS SM IP")
	for _, i := range interfaces {
		t.add(i.Name, i.PortID(), interfaceState(i), i.GID, known(i.LID), i.QPN, i.PKey,
			known(i.Rate), known(i.SMLID), commas(i.Prefixes))
	}
	return t
}

// interfaceState returns the port's state, unless the interface is worse off than that would suggest.
func interfaceState(i api.Interface) string {
	switch {
	case i.State == "active" && !i.Carrier:
		return "no-carrier"
	case i.Up && i.Rejoining:
		return "rejoining"
	}
	return i.State
}

func groupTable(interfaces []api.Interface) *table {
	t := newTable("INTERFACE STANDARD-GROUP EXTENDED-GROUP HEARD SA-TIME PATHS")
	for _, i := range interfaces {
		paths := "asked"
		if i.Deriving {
			paths = "derived"
		}
		t.add(i.Name, i.StandardGroup, i.ExtendedGroup, i.HeardExtended, known(brief(i.SARoundTrip)), paths)
	}
	return t
}

func counterTable(c api.Counters) *table {
	t := newTable("")
	t.add("Level 1", fmt.Sprintf("%s; hits %d, misses %d", counted(c.Level1.Entries, "IP"), c.Level1.Hits, c.Level1.Misses))
	t.add("Level 2", fmt.Sprintf("%s with %s; hits %d, misses %d, evictions %d",
		counted(c.Level2.Entries, "node"), counted(c.Endpoints, "endpoint"), c.Level2.Hits, c.Level2.Misses, c.Evictions))
	t.add("Endpoints", tally(c.EndpointStates))
	t.add("Waiting", counted(c.Pending, "question"))
	published := counted(c.Services, "service")
	if c.Withheld > 0 {
		published += fmt.Sprintf("; %d not offered for lack of a listener", c.Withheld)
	}
	t.add("Published", published)
	for _, flow := range slices.Sorted(maps.Keys(c.Messages)) {
		t.add("ARP "+flow, tally(c.Messages[flow]))
	}
	queries := tally(c.PathQueries)
	if c.PathLatency > 0 {
		queries += fmt.Sprintf("; %v on average", brief(c.PathLatency))
	}
	t.add("SA queries", queries)
	t.add("SM reports", c.Reports)
	t.add("Dropped", tally(c.Drops))
	t.add("Conflicts", tally(c.Conflicts))
	return t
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
