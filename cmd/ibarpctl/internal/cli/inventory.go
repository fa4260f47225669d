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
	// Unlisted counts the problems past the limit of those that are kept.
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

func (a *app) inventoryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "inventory FILE...",
		Short: "Show what inventory files come to, and their problems",
		Long: `Read files as the Corefile's inventory line does, in the same order, and show the
hosts that they come to and each problem. It needs no server.

The exit status is 1 if there is a problem, or a file that a server would refuse.`,
		Example:           "  ibarpctl inventory /etc/hosts ibnetdiscover.txt",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE:              func(_ *cobra.Command, paths []string) error { return a.inventory(paths) },
	}
}

func (a *app) inventory(paths []string) error {
	report := readInventory(paths)
	if a.json {
		a.out.document(report)
	} else {
		a.out.inventory(report)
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
	for h, aliases := range source.Current().Hosts() {
		host := listedHost{Name: h.Name, Aliases: aliases, GUID: h.GUID(), IPs: h.IPs}
		for _, e := range h.Endpoints {
			host.Endpoints = append(host.Endpoints, listedEndpoint(e))
		}
		report.Hosts = append(report.Hosts, host)
	}
	problems, notes := source.Current().Findings()
	report.Problems, report.Notes = append(report.Problems, problems...), notes
	report.Unlisted, report.ports = source.Stats().Problems-len(problems), source.Stats().Ports
	return report
}

// refusals names each file that cannot be read, where a server stops at the first.
func refusals(paths []string, first error) (found []inventory.Finding) {
	for _, path := range paths {
		if _, err := inventory.Open(inventory.Config{Files: []string{path}}); err != nil {
			found = append(found, inventory.Finding{File: path, Cause: causeIn(path, err)})
		}
	}
	if found == nil { // it has been replaced meanwhile
		return []inventory.Finding{{File: strings.Join(paths, " "), Cause: first.Error()}}
	}
	return found
}

// causeIn leaves out the path, which a Finding has already.
func causeIn(path string, err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return strings.TrimPrefix(err.Error(), path+": ")
}

func (p *printer) inventory(r inventoryReport) {
	if len(r.Hosts) > 0 {
		t := newTable("HOST IP GID LID QPN PKEY GBPS ALIASES")
		for _, h := range r.Hosts {
			loose := slices.Clone(h.IPs)
			for _, e := range h.Endpoints {
				loose = slices.DeleteFunc(loose, func(ip netip.Addr) bool { return slices.Contains(e.IPs, ip) })
			}
			aliases := commas(h.Aliases) // on the host's first row only
			if len(loose) > 0 {
				t.add(h.Name, commas(loose), "", "", "", "", "", aliases)
				aliases = ""
			}
			for _, e := range h.Endpoints {
				t.add(h.Name, commas(e.IPs), e.GID, known(e.LID), known(e.QPN), known(e.PKey), known(e.Rate), aliases)
				aliases = ""
			}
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
	p.line("%s, %s, %s", counted(len(r.Hosts), "host"), counted(r.ports, "port"), counted(len(r.Problems)+r.Unlisted, "problem"))
}
