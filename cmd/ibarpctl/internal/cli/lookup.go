package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const lookupsInFlight = 16

// lookupOptions says what to find out about a host, besides its endpoints.
type lookupOptions struct {
	noPaths bool
	service string
}

type lookupReport struct {
	Answers []answer `json:"answers"`
}

// An answer is what was found for one target. If Error is set, the other fields have what was found before it.
type answer struct {
	Target    string           `json:"target"`
	DNSName   string           `json:"dns_name"`
	Name      string           `json:"name,omitempty"`
	Endpoints []record.Address `json:"endpoints,omitempty"`
	Services  []record.Service `json:"services,omitempty"`
	Paths     []api.Path       `json:"paths,omitempty"`
	Cables    []cable          `json:"cables,omitempty"`
	Error     *api.Error       `json:"error,omitempty"`
}

// A cable joins a host's port to a switch, as the server's inventory has it.
type cable struct {
	GID        hw.GID  `json:"gid"`
	Switch     string  `json:"switch,omitempty"`
	SwitchGUID hw.GUID `json:"switch_guid"`
	SwitchPort uint8   `json:"switch_port"`
}

func lookupCommand(a *app) *cobra.Command {
	var o lookupOptions
	command := &cobra.Command{
		Use:   "lookup TARGET...",
		Short: "Show a node's endpoints and paths, as DNS gives them",
		Example: `  ibarpctl lookup node02 10.0.0.4
  ibarpctl lookup --service kv node02
  ibarpctl lookup node02.ib1.via 703.lid kv.svc`,
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runLookup(c.Context(), a, o, args) },
	}
	a.addDNSFlags(command)
	command.Flags().BoolVar(&o.noPaths, "no-paths", false, "do not ask for paths")
	command.Flags().StringVar(&o.service, "service", "", "also show the published service of this `name`")
	return command
}

func runLookup(ctx context.Context, a *app, o lookupOptions, lists []string) error {
	hosts, err := parseLists(lists)
	if err != nil {
		return err
	}
	if o.service != "" {
		if _, err := query.ServiceName(o.service, ""); err != nil {
			return err
		}
	}
	dns, err := newDNSClient(ctx, a, hosts[0])
	if err != nil {
		return err
	}
	hosts, err = readListForms(ctx, dns, hosts, lookupsInFlight)
	if err != nil {
		return err
	}
	hosts = distinct(hosts, func(h host) string { return h.DNSName(dns.zone) })

	answers := make([]answer, len(hosts))
	err = inParallel(ctx, lookupsInFlight, len(hosts), func(ctx context.Context, i int) error {
		found, err := dns.lookup(ctx, hosts[i], o)
		found.Error = errorAsJSON(err)
		// A host that is down has no endpoint, and its cable is then of most interest.
		answered := err == nil || api.CodeOf(err) == api.NotFound
		if answered && hosts[i].isWholeHost() {
			found.Cables = dns.cables(ctx, hosts[i])
		}
		answers[i] = found
		return err
	})
	if err != nil {
		return err
	}
	return printAnswers(a, answers).err()
}

// printAnswers prints each answer and each failure, and returns the command's status.
func printAnswers(a *app, answers []answer) exitStatus {
	if a.json {
		a.out.document(lookupReport{Answers: answers})
	}
	status := exitOK
	for _, answer := range answers {
		if !a.json {
			answer.print(a.out)
		}
		if answer.Error != nil {
			a.warn("%s: %v", answer.DNSName, answer.Error)
			status = max(status, statusOf(answer.Error))
		}
	}
	return status
}

// lookup asks for a target's records. With an error, it returns those that it had found by then.
func (c dnsClient) lookup(ctx context.Context, h host, o lookupOptions) (answer, error) {
	name := h.DNSName(c.zone)
	found := answer{Target: h.text, DNSName: strings.TrimSuffix(name, "."), Name: h.Name}

	var err error
	if h.Pool != "" {
		found.Services, err = c.server.Services(ctx, name)
	} else {
		found.Endpoints, err = c.server.Endpoints(ctx, name)
	}
	if api.CodeOf(err) == api.NotFound {
		return found, c.whyNotFound(ctx, h, err)
	}
	if err != nil {
		return found, err
	}

	if h.Pool == "" && found.Name == "" {
		found.Name = c.server.HostName(ctx, name)
	}
	if h.Pool == "" && o.service != "" {
		serviceName, _ := query.ServiceName(o.service, name) // runLookup has checked the service's name.
		found.Services, err = c.server.Services(ctx, serviceName)
		if err != nil {
			return found, err
		}
	}
	if !o.noPaths {
		found.Paths, err = c.paths(ctx, name)
	}
	return found, err
}

func (c dnsClient) paths(ctx context.Context, name string) ([]api.Path, error) {
	records, err := c.server.Paths(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("no paths: %w", err)
	}
	var paths []api.Path
	for _, r := range records {
		paths = append(paths, api.PathOf(r))
	}
	return paths, nil
}

// cables returns the cables of a host's ports. They are an extra, so a failure only leaves them out.
func (c dnsClient) cables(ctx context.Context, h host) []cable {
	ports, _ := c.server.Ports(ctx, h.DNSName(c.zone))
	var cables []cable
	for _, p := range ports {
		next := cable{GID: p.GID, Switch: p.PeerNode, SwitchGUID: p.Peer, SwitchPort: p.PeerNumber}
		// A port has a record for each of its interfaces.
		if p.Type == "" && p.Peer != 0 && !slices.Contains(cables, next) {
			cables = append(cables, next)
		}
	}
	slices.SortFunc(cables, func(a, b cable) int { return cmp.Compare(a.GID.GUID(), b.GID.GUID()) })
	return cables
}

// whyNotFound returns a fuller error than notFound, for a LID or for a name with a scope.
func (c dnsClient) whyNotFound(ctx context.Context, h host, notFound error) error {
	inScope := ""
	if !h.Scope.IsZero() {
		inScope = " in that scope"
	}
	if h.LID == 0 {
		return fmt.Errorf("%w%s", notFound, inScope)
	}

	ports, _ := c.server.Ports(ctx, h.DNSName(c.zone)) // After a failure, no port is known.
	switch {
	case len(ports) == 0:
		return api.Errorf(api.NotFound, "no port is known to have that LID%s", inScope)
	case !slices.ContainsFunc(ports, func(p record.Port) bool { return p.Type == "" }):
		return api.Errorf(api.NotFound, "it is the LID of %s, and not of a host", portNames(ports))
	case len(ports) == 1:
		return api.Errorf(api.NotFound, "it was the LID of %s, which has no live endpoint", portNames(ports))
	}
	return api.Errorf(api.NotFound, "it is the LID of %s: choose a rail, as in %v.lid.ib0.via", portNames(ports), h.LID)
}
