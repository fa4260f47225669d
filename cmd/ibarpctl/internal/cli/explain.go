package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/explain"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

func explainCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "explain [FILE]",
		Short: "Copy a log, and name the host and device after each LID, GID and GUID",
		Long: `Copy a log, or standard input, and name the host and device after each LID, GID and
GUID that the server knows. Nothing else is changed.

Separate rails repeat LIDs. Where several ports have one, all are given.`,
		Example: "  ibarpctl explain slurm-4711.out\n  dmesg --follow | ibarpctl explain",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			log := a.Stdin
			if len(args) > 0 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				log = file
			}
			return (&explainer{app: a}).run(c.Context(), log)
		},
	}
	a.addDNSFlags(command)
	command.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	return command
}

type explainer struct {
	app *app
	dnsClient

	mu sync.Mutex
	// trouble is the first failure that may have cost a note.
	trouble error
}

func (e *explainer) run(ctx context.Context, log io.Reader) (err error) {
	e.dnsClient, err = newDNSClient(ctx, e.app, host{})
	if err != nil {
		return err
	}
	ours, err := e.server.Ports(ctx, strings.Trim(e.zone, ".")+".")
	if api.CodeOf(err) == api.NoServer {
		return err
	}
	copier := explain.Copier{Ask: e.ask}
	for _, port := range ours {
		copier.Makers = append(copier.Makers, explain.MakerOf(port.GID.GUID()))
	}
	err = copier.Copy(ctx, log, e.print)
	e.mu.Lock()
	defer e.mu.Unlock()
	return cmp.Or(err, e.trouble)
}

func (e *explainer) ask(ctx context.Context, id explain.ID) []record.Port {
	name := query.Reference{Target: query.Target{LID: id.LID, GUID: id.GUID}}.DNSName(e.zone)
	ports, err := e.server.Ports(ctx, name)
	if err != nil && api.CodeOf(err) != api.NotFound {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.trouble = cmp.Or(e.trouble, fmt.Errorf("some notes may be missing: %s: %w", name, err))
	}
	if id.LID != 0 || len(ports) == 0 {
		return ports
	}
	if i := slices.IndexFunc(ports, func(p record.Port) bool { return p.GID.GUID() == id.GUID }); i >= 0 {
		return ports[i : i+1]
	}
	return []record.Port{{Node: ports[0].Node, GID: hw.NewGID(ports[0].GID.Prefix(), id.GUID)}} // the node's own GUID
}

func (e *explainer) print(line explain.Line) error {
	out := e.app.out
	if e.app.json {
		out.streamed(struct {
			Line  string         `json:"line"`
			Notes []explain.Note `json:"notes,omitempty"`
		}{strings.TrimRight(string(line.Text), "\r\n"), line.Notes})
		return out.err
	}
	var text []byte
	copied := 0
	for _, note := range line.Notes {
		if names := portNames(note.Ports); note.LID != 0 || note.Ports[0].Node != "" {
			text, copied = fmt.Appendf(append(text, line.Text[copied:note.End]...), " [%s]", printable(names)), note.End
		}
	}
	out.write(append(text, line.Text[copied:]...))
	return out.err
}

// portNames gives a port that has no host name by its GUID.
func portNames(ports []record.Port) string {
	var names []string
	for _, p := range ports {
		name := cmp.Or(p.Node, p.GID.GUID().String())
		if p.Device != "" {
			name += " " + hw.PortID{Device: p.Device, Number: p.Number}.String()
		}
		names = append(names, name)
	}
	if slices.Sort(names); ports[0].Partial {
		names = append(names, "a port on a rail whose SA is silent")
	}
	return strings.Join(slices.Compact(names), " or ")
}
