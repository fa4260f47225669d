package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A library takes a list of DEVICE:PORT in a variable.
type library struct{ variable, prefix string }

var libraries = map[string]library{
	"nccl": {"NCCL_IB_HCA", "="}, // without it, mlx5_1 also means mlx5_10
	"ucx":  {"UCX_NET_DEVICES", ""},
}

type envReport struct {
	Variable string       `json:"variable"`
	Value    string       `json:"value"`
	LeftOut  []portReason `json:"left_out"`
}

type portReason struct {
	Port   string `json:"port"`
	Reason string `json:"reason"`
}

func envCommand(a *app) *cobra.Command {
	var file string
	command := &cobra.Command{
		Use:   "env nccl|ucx [TARGET...]",
		Short: "Print the setting that keeps NCCL or UCX to our ports that reach all hosts",
		Long: `Print the setting that keeps NCCL or UCX to those of our ports that reach all the hosts,
for a shell to eval. What it leaves out, and why, goes to standard error.

If a host cannot be found, or no port is left, it prints no setting and fails.`,
		Example:   `  eval "$(ibarpctl env nccl "$SLURM_JOB_NODELIST")"`,
		ValidArgs: []string{"nccl", "ucx"},
		Args:      cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			lib, ok := libraries[strings.ToLower(args[0])]
			if !ok {
				return fmt.Errorf("%.40q is not nccl or ucx", args[0])
			}
			s, err := takeSurvey(c.Context(), a, file, args[1:])
			if err != nil {
				return err
			}
			report, err := s.settingFor(lib)
			for _, out := range report.LeftOut {
				a.warn("left out %s: %s", out.Port, out.Reason)
			}
			switch {
			case err != nil:
			case a.json:
				a.out.document(report)
			default: // always quoted, since zsh expands a word that starts with "="
				a.out.line("export %s='%s'", report.Variable, strings.ReplaceAll(report.Value, "'", `'\''`))
			}
			return err
		},
	}
	a.addDNSFlags(command)
	addHostFileFlag(command, &file)
	return command
}

func (s *survey) settingFor(lib library) (report envReport, err error) {
	for _, h := range s.hosts {
		if h.err != nil {
			alike := s.hostsWhere(func(other surveyed) bool { return other.err != nil && other.err.Error() == h.err.Error() })
			return report, fmt.Errorf("%s: %w", alike, h.err)
		}
	}
	report = envReport{Variable: lib.variable, LeftOut: []portReason{}}
	var usable []string
	for _, own := range s.ours {
		port := fmt.Sprintf("%s:%d", own.ID.Device, own.ID.Number)
		switch unreached := s.hostsWhere(func(h surveyed) bool { return !h.ports.ReachedBy(own) }); {
		case !own.Live:
			report.LeftOut = append(report.LeftOut, portReason{port, "it is down"})
		case unreached != "":
			report.LeftOut = append(report.LeftOut, portReason{port, "it is not known to reach " + unreached})
		default:
			usable = append(usable, port)
		}
	}
	if report.Value = lib.prefix + strings.Join(usable, ","); len(usable) == 0 {
		return report, api.Errorf(api.NotFound, "none of this host's ports reaches all the hosts")
	}
	return report, nil
}

func (s *survey) hostsWhere(holds func(surveyed) bool) string {
	var names []string
	for _, h := range s.hosts {
		if holds(h) {
			names = append(names, h.text)
		}
	}
	return hostlist.Fold(names)
}
