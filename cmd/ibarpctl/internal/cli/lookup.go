package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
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
		Example:           "  ibarpctl lookup node02 10.0.0.4\n  ibarpctl lookup --service kv node02\n  ibarpctl lookup node02.ib1.via 703.lid kv.svc",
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
	if _, err := query.ServiceName(q.service, ""); q.service != "" && err != nil {
		return err
	}
	if q.server, q.zone, err = a.findDNS(ctx, hosts[0]); err != nil {
		return err
	}
	for i, h := range hosts {
		hosts[i] = h.within(q.zone)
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
	if h.Pool != "" {
		into.Services, err = q.server.Services(ctx, name)
	} else {
		into.Endpoints, err = q.server.Endpoints(ctx, name)
	}
	if err != nil {
		return q.elaborate(ctx, h, err)
	}
	if into.Name == "" && h.Pool == "" {
		into.Name = q.server.HostName(ctx, name)
	}
	if q.service != "" && h.Pool == "" {
		serviceName, _ := query.ServiceName(q.service, name) // lookup has checked it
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

// elaborate says why a LID or a scoped name has no endpoint.
func (q question) elaborate(ctx context.Context, h host, err error) error {
	if api.CodeOf(err) != api.NotFound {
		return err
	}
	if h.LID == 0 && h.Scope != (query.Scope{}) {
		return fmt.Errorf("%w in that scope", err)
	} else if h.LID == 0 {
		return err
	}
	switch ports, _ := q.server.Ports(ctx, h.DNSName(q.zone)); len(ports) {
	case 0:
		return api.Errorf(api.NotFound, "no port is known to have that LID%s", either(h.Scope != query.Scope{}, " in that scope", ""))
	case 1:
		return api.Errorf(api.NotFound, "it was the LID of %s, which has no live endpoint", portNames(ports))
	default:
		return api.Errorf(api.NotFound, "it is the LID of %s: choose a rail, as in %v.lid.ib0.via", portNames(ports), h.LID)
	}
}

func (a *app) printAnswers(answers []answer) error {
	if a.json {
		a.out.document(struct {
			Answers []answer `json:"answers"`
		}{answers})
	}
	status, stderr := exitOK, printer{w: a.Stderr}
	for _, answer := range answers {
		if !a.json && len(answer.Endpoints)+len(answer.Services) > 0 {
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
	isPool := len(answer.Endpoints) == 0
	if isPool {
		p.line("%s", answer.Target)
	} else {
		p.line("%s  GUID %s", cmp.Or(answer.Name, answer.Target), cmp.Or(known(answer.Endpoints[0].GUID), "unknown"))
		p.paragraph()
		p.table(endpointTable(answer.Endpoints))
	}

	if len(answer.Services) > 0 {
		services := newTable("SERVICE GID LID PKEY PORT QPN QKEY IP VIA" + either(isPool, " NODE", ""))
		for _, s := range answer.Services {
			cells := []any{s.Pref, s.GID, known(s.LID), known(s.PKey), known(s.Port), known(s.QPN), either(s.QPN != 0, s.QKey.String(), ""), commas(s.IPs), s.Via}
			if isPool {
				cells = append(cells, s.Node)
			}
			services.add(cells...)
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

// endpointTable names the devices too where there are ports that no IP tells apart.
func endpointTable(endpoints []record.Address) *table {
	withDevices := slices.ContainsFunc(endpoints, func(e record.Address) bool { return len(e.IPs) == 0 && e.Device != "" })
	t := newTable("ENDPOINT GID LID QPN PKEY IP VIA KIND" + either(withDevices, " DEVICE GBPS", ""))
	for _, e := range endpoints {
		cells := []any{e.Pref, known(e.GID), known(e.LID), known(e.QPN), known(e.PKey), commas(e.IPs), e.Via, e.Kind}
		if withDevices {
			cells = append(cells, known(hw.PortID{Device: e.Device, Number: e.Port}), known(e.Rate))
		}
		t.add(cells...)
	}
	return t
}

const pathHeadings = "DGID DLID FROM SLID PKEY SL MTU GBPS LIFE STATE"

func pathCells(first any, p api.Path) []any {
	from := hw.PortID{Device: p.Device, Number: p.Port}
	return []any{first, p.DGID, p.DLID, from, p.SLID, p.PKey, p.SL, known(p.MTU), known(p.Rate), p.Lifetime, either(p.Stale, "stale", either(p.Derived, "derived", "fresh"))}
}
