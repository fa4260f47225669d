package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/hw"
	api "github.com/ibarp/coredns-ibarp/internal/controlapi"
	"github.com/ibarp/coredns-ibarp/internal/target"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const lookupsInFlight = 16

// A question is what to find out about each host.
type question struct {
	server  ask.Server
	zone    string
	noPaths bool
	service string
}

// An answer is all that was found before Error, if there is one.
type answer struct {
	Target    string           `json:"target"`
	DNSName   string           `json:"dns_name"`
	Name      string           `json:"name,omitempty"`
	Endpoints []record.Address `json:"endpoints,omitempty"`
	Services  []record.Service `json:"services,omitempty"`
	Paths     []api.Path       `json:"paths,omitempty"`
	Error     *api.Error       `json:"error,omitempty"`
}

func (a *app) lookupCommand() *cobra.Command {
	var q question
	command := &cobra.Command{
		Use:               "lookup TARGET...",
		Short:             "Show a node's endpoints and paths, as DNS gives them",
		Example:           "  ibarpctl lookup node02 10.0.0.4\n  ibarpctl lookup --service kv node02",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return a.lookup(c.Context(), q, args) },
	}
	a.addDNSFlags(command)
	command.Flags().BoolVar(&q.noPaths, "no-paths", false, "do not ask for paths")
	command.Flags().StringVar(&q.service, "service", "", "also show the published service of this `name`")
	return command
}

func (a *app) lookup(ctx context.Context, q question, lists []string) error {
	hosts, err := parseHosts(lists)
	if err != nil {
		return err
	}
	if _, err := target.ServiceName(q.service, ""); q.service != "" && err != nil {
		return err
	}
	if q.server, q.zone, err = a.findDNS(ctx, hosts[0]); err != nil {
		return err
	}
	hosts = distinct(hosts, func(h host) string { return h.DNSName(q.zone) })
	answers := make([]answer, len(hosts))
	err = inParallel(ctx, lookupsInFlight, len(hosts), func(ctx context.Context, i int) error {
		err := q.ask(ctx, hosts[i], &answers[i])
		answers[i].Error = errorDocument(err)
		return err
	})
	if err != nil {
		return err
	}
	return a.printAnswers(answers)
}

// inParallel calls do for each index, and gives up if a call finds no server.
func inParallel(ctx context.Context, limit, count int, do func(context.Context, int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := 0; i < count && running.Err() == nil; i++ {
		group.Go(func() error {
			if err := do(running, i); api.CodeOf(err) == api.NoServer {
				return err
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (q question) ask(ctx context.Context, h host, into *answer) (err error) {
	name := h.DNSName(q.zone)
	*into = answer{Target: h.text, DNSName: strings.TrimSuffix(name, "."), Name: h.Name}
	if into.Endpoints, err = q.server.Endpoints(ctx, name); err != nil {
		return err
	}
	if into.Name == "" {
		into.Name = q.server.HostName(ctx, name)
	}
	if q.service != "" {
		serviceName, _ := target.ServiceName(q.service, name) // lookup has checked it
		if into.Services, err = q.server.Services(ctx, serviceName); err != nil {
			return err
		}
	}
	if q.noPaths {
		return nil
	}
	paths, err := q.server.Paths(ctx, name)
	for _, p := range paths {
		into.Paths = append(into.Paths, api.PathOf(p))
	}
	if err != nil {
		return fmt.Errorf("no paths: %w", err)
	}
	return nil
}

func (a *app) printAnswers(answers []answer) error {
	if a.json {
		a.out.document(struct {
			Answers []answer `json:"answers"`
		}{answers})
	}
	status, stderr := exitOK, printer{w: a.Stderr}
	for _, answer := range answers {
		if !a.json && len(answer.Endpoints) > 0 {
			a.out.answer(answer)
		}
		if answer.Error != nil {
			stderr.line("ibarpctl: %s: %v", answer.DNSName, answer.Error)
			status = max(status, statusOf(answer.Error))
		}
	}
	return status.err()
}

func (p *printer) answer(answer answer) {
	p.paragraph()
	p.line("%s  GUID %s", cmp.Or(answer.Name, answer.Target), cmp.Or(known(answer.Endpoints[0].GUID), "unknown"))

	endpoints := newTable("ENDPOINT GID LID QPN PKEY IP VIA KIND")
	for _, e := range answer.Endpoints {
		endpoints.add(e.Pref, known(e.GID), known(e.LID), known(e.QPN), known(e.PKey), commas(e.IPs), e.Via, e.Kind)
	}
	p.paragraph()
	p.table(endpoints)

	if len(answer.Services) > 0 {
		services := newTable("SERVICE GID LID PKEY PORT QPN QKEY IP VIA")
		for _, s := range answer.Services {
			services.add(s.Pref, s.GID, known(s.LID), known(s.PKey), known(s.Port), known(s.QPN), either(s.QPN != 0, s.QKey.String(), ""), commas(s.IPs), s.Via)
		}
		p.paragraph()
		p.table(services)
	}
	if len(answer.Paths) > 0 {
		paths := newTable("PATH " + pathHeadings)
		for pref, path := range answer.Paths {
			paths.add(pathCells(pref, path)...)
		}
		p.paragraph()
		p.table(paths)
	}
}

const pathHeadings = "DGID DLID FROM SLID PKEY SL MTU GBPS LIFE STATE"

func pathCells(first any, p api.Path) []any {
	from := hw.PortID{Device: p.Device, Number: p.Port}
	return []any{first, p.DGID, p.DLID, from, p.SLID, p.PKey, p.SL, known(p.MTU), known(p.Rate), p.Lifetime, either(p.Stale, "stale", either(p.Derived, "derived", "fresh"))}
}
