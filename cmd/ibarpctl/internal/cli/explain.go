package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/explain"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/past"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

type explainedLine struct {
	Line  string         `json:"line"`
	Notes []explain.Note `json:"notes,omitempty"`
}

func explainCommand(a *app) *cobra.Command {
	var at timeFlag
	command := &cobra.Command{
		Use:   "explain [FILE]",
		Short: "Copy a log, and name the host or switch after each LID, GID, GUID and IP",
		Long: `Copy a log, or standard input, and add a note after each LID, GID, GUID and IP that the
server knows. The note names the host and its port, or the switch. Nothing else is changed.

Separate rails can use the same LID. If several ports have a LID, the note names them all.
If a LID, a GUID or an IP has changed hands, the note also names the earlier owner, and when
that ended. With --at, the note names the owner at that time. Where the history does not know
that owner, the note says "now" and names today's.

At the end, the command tells on standard error what happened to the ports that it has named.

` + timeHelp,
		Example:           "  ibarpctl explain --at '2027-01-31 03:10' slurm-4711.out\n  dmesg --follow | ibarpctl explain",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(c *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "-" {
				return runExplain(c.Context(), a, a.Stdin, at.at)
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			return runExplain(c.Context(), a, file, at.at)
		},
	}
	a.addDNSFlags(command)
	command.Flags().Var(&at, "at", "name the owners at this time")
	return command
}

func runExplain(ctx context.Context, a *app, log io.Reader, at time.Time) error {
	dns, err := newDNSClient(ctx, a, host{})
	if err != nil {
		return err
	}
	// A server with no interface has no ports of its own, and can still explain a log.
	ours, err := dns.server.Ports(ctx, dns.zone+".")
	if api.CodeOf(err) == api.NoServer {
		return err
	}

	history, err := a.loadTimeline(ctx, at)
	if err != nil {
		return err
	}

	finder := &ownerFinder{dns: dns}
	copier := explain.Copier{Ask: func(ctx context.Context, id explain.ID) explain.Owners {
		return history.owners(id, finder.find(ctx, id))
	}}
	for _, port := range ours {
		copier.Makers = append(copier.Makers, explain.MakerOf(port.GID.GUID()))
	}
	named := newNamedPorts()
	err = copier.Copy(ctx, log, func(line explain.Line) error {
		for _, note := range line.Notes {
			named.add(note)
		}
		if a.json {
			a.out.streamed(explainedLine{Line: strings.TrimRight(string(line.Text), "\r\n"), Notes: line.Notes})
		} else {
			a.out.write(withNotes(line))
		}
		return a.out.err
	})
	if err != nil {
		return err
	}
	a.printEpilogue(ctx, history, named)
	return finder.firstFailure()
}

// withNotes returns a line with each note in brackets at its place.
func withNotes(line explain.Line) []byte {
	var text []byte
	copied := 0
	for _, note := range line.Notes {
		words := noteText(note)
		if words == "" {
			continue
		}
		text = append(text, line.Text[copied:note.End]...)
		text = fmt.Appendf(text, " [%s]", printable(words))
		copied = note.End
	}
	return append(text, line.Text[copied:]...)
}

// noteText returns "" for a note that would only repeat the GUID or the IP before it.
func noteText(note explain.Note) string {
	if note.Port != 0 {
		return "cable to " + portNames(note.Ports)
	}
	hasName := func(p record.Port) bool { return p.Node != "" || p.Type != "" }
	if note.LID == 0 && !slices.ContainsFunc(note.All(), hasName) {
		return ""
	}
	var owners []string
	if len(note.Ports) > 0 {
		owners = append(owners, portNames(note.Ports))
	}
	if len(note.Now) > 0 {
		owners = append(owners, "now "+portNames(note.Now))
	}
	var parts []string
	if len(owners) > 0 {
		parts = append(parts, strings.Join(owners, " or "))
	}
	for _, earlier := range note.Earlier {
		if earlier.Until.IsZero() {
			parts = append(parts, "earlier "+portName(earlier.Port))
		} else {
			parts = append(parts, portName(earlier.Port)+" until "+past.Format(earlier.Until))
		}
	}
	return strings.Join(parts, "; ")
}

// portNames lists the ports that have one ID, with "or" between them.
func portNames(ports []record.Port) string {
	var names []string
	for _, p := range ports {
		names = append(names, portName(p))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if slices.ContainsFunc(ports, func(p record.Port) bool { return p.Partial }) {
		names = append(names, "a port on a rail whose SA is silent")
	}
	return strings.Join(names, " or ")
}

// portName gives "node02 mlx5_0/1" or "switch leaf1". A node that has no name goes by the port's GUID.
func portName(p record.Port) string {
	name := cmp.Or(p.Node, p.GID.GUID().String())
	switch {
	case p.Type != "" && p.Number != 0:
		return fmt.Sprintf("%s %s port %d", p.Type, name, p.Number)
	case p.Type != "":
		return fmt.Sprintf("%s %s", p.Type, name)
	case p.Device != "":
		return name + " " + hw.PortID{Device: p.Device, Number: p.Number}.String()
	}
	return name
}
