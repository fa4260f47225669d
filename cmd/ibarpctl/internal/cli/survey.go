package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/rails"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const surveysInFlight = 64

// A survey has the ports of this host and of others.
type survey struct {
	question
	ours  rails.Ports
	hosts []surveyed
}

type surveyed struct {
	host
	ports rails.Ports
	err   error
}

func addHostFileFlag(command *cobra.Command, file *string) {
	command.Flags().StringVarP(file, "file", "f", "", "read targets from a `file`, such as an MPI host file; - is standard input")
	mustSetUp(command.MarkFlagFilename("file"))
}

func takeSurvey(ctx context.Context, a *app, file string, lists []string) (*survey, error) {
	s := new(survey)
	hosts, err := a.jobHosts(ctx, &s.question, file, lists)
	if err != nil {
		return nil, err
	}
	for _, h := range hosts {
		if h.Pool != "" || h.LID != 0 || h.Scope != (query.Scope{}) {
			return nil, fmt.Errorf("%s is not a whole host: give names, IPs or GUIDs", h.text)
		}
	}
	if err := s.findOurs(ctx); err != nil {
		return nil, fmt.Errorf("this host's ports: %w", err)
	}
	s.hosts = make([]surveyed, len(hosts))
	return s, inParallel(ctx, surveysInFlight, len(hosts), func(ctx context.Context, i int) error {
		records, err := s.ports(ctx, hosts[i].DNSName(s.zone))
		ports := rails.Theirs(s.ours, records)
		if err == nil && !ports.AnyLive() {
			err = errNotLive
		}
		s.hosts[i] = surveyed{hosts[i], ports, err}
		return err
	})
}

var errNotLive = api.Errorf(api.NotFound, "the host has no live port that this one reaches")

func (s *survey) findOurs(ctx context.Context) error {
	records, err := s.ports(ctx, strings.Trim(s.zone, ".")+".")
	if api.CodeOf(err) == api.NotFound || err == nil && len(records) == 0 {
		return api.Errorf(api.BadRequest, "the server at %s shows none: it has no interface, or is an older version", s.server)
	} else if err != nil {
		return err
	}
	s.ours, err = rails.Ours(records, func(from *rails.Port) ([]record.Port, error) {
		label := strings.ToLower(strings.ReplaceAll(from.Interface(), ".", "-"))
		reached, err := s.ports(ctx, query.Reference{Target: query.Target{GUID: from.GID.GUID()}, Scope: query.Scope{Via: label}}.DNSName(s.zone))
		if api.CodeOf(err) == api.NotFound {
			err = nil // its name is no DNS label, so it counts as a subnet of its own
		}
		return reached, err
	})
	return err
}

func (q question) ports(ctx context.Context, name string) (ports []record.Port, err error) {
	err = patiently(ctx, func() error {
		ports, err = q.server.Ports(ctx, name)
		return err
	})
	return ports, err
}
