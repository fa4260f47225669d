package cli

import (
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

type inventoryReport struct {
	Hosts    []listedHost        `json:"hosts"`
	Problems []inventory.Finding `json:"problems"`
	// Unlisted counts the problems that were too many to list.
	Unlisted int                 `json:"unlisted_problems,omitzero"`
	Notes    []inventory.Finding `json:"notes,omitempty"`
	ports    int
}

type listedHost struct {
	Name      string           `json:"name,omitempty"`
	Aliases   []string         `json:"aliases,omitempty"`
	GUID      hw.GUID          `json:"guid,omitzero"`
	IPs       []netip.Addr     `json:"ips,omitempty"`
	Endpoints []listedEndpoint `json:"endpoints,omitempty"`
}

type listedEndpoint struct {
	GID  hw.GID       `json:"gid"`
	QPN  hw.QPN       `json:"qpn,omitzero"`
	LID  hw.LID       `json:"lid,omitzero"`
	PKey hw.PKey      `json:"pkey,omitzero"`
	Rate hw.Rate      `json:"rate_mbps,omitzero"`
	IPs  []netip.Addr `json:"ips,omitempty"`
}

func inventoryCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "inventory FILE...",
		Short: "Show the hosts and the problems in inventory files",
		Long: `Read files as the Corefile's inventory line does, in the same order, and show the
hosts that they describe and each problem in them. This command needs no server.

The exit status is 1 if there is a problem, or a file that a server would refuse.`,
		Example:           "  ibarpctl inventory /etc/hosts ibnetdiscover.txt",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE:              func(_ *cobra.Command, paths []string) error { return runInventory(a, paths) },
	}
}

func runInventory(a *app, paths []string) error {
	report := readInventory(paths)
	if a.json {
		a.out.document(report)
	} else {
		report.print(a.out)
	}
	if len(report.Problems) > 0 {
		return exitFinding.err()
	}
	return nil
}

func readInventory(paths []string) inventoryReport {
	report := inventoryReport{Hosts: []listedHost{}, Problems: []inventory.Finding{}}
	source, err := inventory.Open(inventory.Config{Files: paths})
	if err != nil {
		report.Problems = refusals(paths, err)
		return report
	}
	contents := source.Current()
	for h, aliases := range contents.Hosts() {
		host := listedHost{Name: h.Name, Aliases: aliases, GUID: h.GUID(), IPs: h.IPs}
		for _, e := range h.Endpoints {
			host.Endpoints = append(host.Endpoints, listedEndpoint(e))
		}
		report.Hosts = append(report.Hosts, host)
	}
	problems, notes := contents.Findings()
	stats := source.Stats()
	report.Problems = append(report.Problems, problems...)
	report.Notes = notes
	report.Unlisted = stats.Problems - len(problems)
	report.ports = stats.Ports
	return report
}

// refusals names each file that cannot be read. It opens them one by one, because
// opening them together stops at the first error, which is firstErr.
func refusals(paths []string, firstErr error) []inventory.Finding {
	var found []inventory.Finding
	for _, path := range paths {
		if _, err := inventory.Open(inventory.Config{Files: []string{path}}); err != nil {
			found = append(found, inventory.Finding{File: path, Cause: causeWithoutPath(err, path)})
		}
	}
	if len(found) == 0 {
		// The bad file has been replaced meanwhile.
		return []inventory.Finding{{File: strings.Join(paths, " "), Cause: firstErr.Error()}}
	}
	return found
}

func causeWithoutPath(err error, path string) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return strings.TrimPrefix(err.Error(), path+": ")
}

func (r inventoryReport) print(p *printer) {
	if len(r.Hosts) > 0 {
		t := newTable("HOST IP GID LID QPN PKEY GBPS ALIASES")
		for _, h := range r.Hosts {
			h.addRowsTo(t)
		}
		p.table(t)
		p.paragraph()
	}
	for _, f := range r.Notes {
		p.line("note: %s", f)
	}
	for _, f := range r.Problems {
		p.line("problem: %s", f)
	}
	if r.Unlisted > 0 {
		p.line("and %d more", r.Unlisted)
	}
	problems := len(r.Problems) + r.Unlisted
	p.line("%s, %s, %s", counted(len(r.Hosts), "host"), counted(r.ports, "port"), counted(problems, "problem"))
}

// addRowsTo adds a row for the IPs whose port is unknown, and one for each endpoint.
// Only the first row shows the aliases.
func (h listedHost) addRowsTo(t *table) {
	aliases := commas(h.Aliases)
	if ips := h.ipsWithNoPort(); len(ips) > 0 {
		t.add(h.Name, commas(ips), "", "", "", "", "", aliases)
		aliases = ""
	}
	for _, e := range h.Endpoints {
		t.add(h.Name, commas(e.IPs), e.GID, known(e.LID), known(e.QPN), known(e.PKey), known(e.Rate), aliases)
		aliases = ""
	}
}

func (h listedHost) ipsWithNoPort() []netip.Addr {
	ips := slices.Clone(h.IPs)
	for _, e := range h.Endpoints {
		ips = slices.DeleteFunc(ips, func(ip netip.Addr) bool { return slices.Contains(e.IPs, ip) })
	}
	return ips
}
