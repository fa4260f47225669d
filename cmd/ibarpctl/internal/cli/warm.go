package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const (
	maxParallel  = 1024
	warmAttempts = 3
	warmPause    = 200 * time.Millisecond
)

// The answers that have an endpoint, and still leave a job with nothing to connect to.
var (
	errNoIP   = api.Errorf(api.NotFound, "the host has no IP address")
	errNoPath = api.Errorf(api.NotFound, "this host has no path to it")
)

type warmOptions struct {
	question
	file     string
	parallel int
	quiet    bool
}

type warmReport struct {
	Hosts    int           `json:"hosts"`
	Warm     int           `json:"warm"`
	Took     api.Seconds   `json:"seconds"`
	Failures []warmFailure `json:"failures"`
}

// A warmFailure gathers the hosts that failed in the same way.
type warmFailure struct {
	Error   api.Error `json:"error"`
	Targets []string  `json:"targets"`
}

func (a *app) warmCommand() *cobra.Command {
	var o warmOptions
	command := &cobra.Command{
		Use:   "warm [TARGET...]",
		Short: "Resolve a job's hosts and their paths ahead of its start",
		Long: `Resolve a job's hosts and their paths ahead of its start, and list those that fail.

Hosts may be written as Open MPI, MPICH, MVAPICH, Slurm, Grid Engine, PBS, LSF
and DeepSpeed write them. Run it just before the job: paths are checked again
after the server's "refresh".`,
		Example:           "  ibarpctl warm 'node[001-512]'\n  ibarpctl warm \"$SLURM_JOB_NODELIST\"\n  ibarpctl warm --file \"$PBS_NODEFILE\"",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return a.warm(c.Context(), o, args) },
	}
	a.addDNSFlags(command)
	flags := command.Flags()
	addHostFileFlag(command, &o.file)
	flags.IntVar(&o.parallel, "parallel", 32, "the most hosts to ask for at once")
	flags.BoolVar(&o.noPaths, "no-paths", false, "do not ask for paths")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "show no progress")
	return command
}

func (a *app) warm(ctx context.Context, o warmOptions, lists []string) error {
	if o.parallel < 1 || o.parallel > maxParallel {
		return fmt.Errorf("--parallel must be from 1 to %d", maxParallel)
	}
	hosts, err := a.jobHosts(ctx, &o.question, o.file, lists)
	if err != nil {
		return err
	}

	start, failures, routed := time.Now(), make([]error, len(hosts)), make([]bool, len(hosts))
	progress := newProgress(a.Stderr, len(hosts), o.quiet)
	err = inParallel(ctx, o.parallel, len(hosts), func(ctx context.Context, i int) error {
		var found answer
		failures[i] = o.warmOne(ctx, hosts[i], &found)
		routed[i] = len(found.Paths) > 0
		progress.step(failures[i] != nil)
		return failures[i]
	})
	progress.clear()
	if err != nil {
		return err
	}
	took := time.Since(start)
	if !o.noPaths && (slices.Contains(routed, true) || a.servesPaths(ctx)) {
		for i := range failures {
			if !routed[i] {
				failures[i] = cmp.Or(failures[i], errNoPath)
			}
		}
	}
	return a.printWarmReport(summarise(hosts, failures, took))
}

// servesPaths reports whether the server is known to. DNS alone cannot tell
// "paths off" from a host to which there is none.
func (a *app) servesPaths(ctx context.Context) bool {
	if a.server != "" {
		return false // the socket may be another server's
	}
	status, err := a.fetchStatus(ctx)
	return err == nil && status.Engine != nil && status.Engine.Paths != "off"
}

func (q question) warmOne(ctx context.Context, h host, found *answer) error {
	err := patiently(ctx, func() error { return q.ask(ctx, h, found) })
	if err == nil && h.Name != "" && !slices.ContainsFunc(found.Endpoints, func(e record.Address) bool { return len(e.IPs) > 0 }) {
		return errNoIP
	}
	return err
}

// patiently repeats a question while the server says to try again.
func patiently(ctx context.Context, ask func() error) error {
	for attempt := 1; ; attempt++ {
		if err := ask(); api.CodeOf(err) != api.TryAgain || attempt == warmAttempts {
			return err
		}
		select {
		case <-time.After(warmPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func summarise(hosts []host, failures []error, took time.Duration) warmReport {
	report := warmReport{Hosts: len(hosts), Took: api.SecondsOf(took), Failures: []warmFailure{}}
	for i, err := range failures {
		if err == nil {
			report.Warm++
			continue
		}
		cause := *errorDocument(err)
		alike := slices.IndexFunc(report.Failures, func(f warmFailure) bool { return f.Error == cause })
		if alike < 0 {
			alike, report.Failures = len(report.Failures), append(report.Failures, warmFailure{Error: cause})
		}
		report.Failures[alike].Targets = append(report.Failures[alike].Targets, hosts[i].text)
	}
	return report
}

func (a *app) printWarmReport(report warmReport) error {
	if a.json {
		a.out.document(report)
	} else {
		a.out.line("warmed %d of %s in %v", report.Warm, counted(report.Hosts, "host"), brief(report.Took))
	}
	status := exitOK
	for _, f := range report.Failures {
		if !a.json {
			a.out.line("%s: %s", hostlist.Fold(f.Targets), f.Error.Message)
		}
		status = max(status, statusOf(&f.Error))
	}
	return status.err()
}
