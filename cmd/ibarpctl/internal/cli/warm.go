package cli

import (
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
	defaultParallel = 32
	maxParallel     = 1024
)

// A host can have an endpoint, and still leave a job with no way to connect to it.
var (
	errNoIP   = api.Errorf(api.NotFound, "the host has no IP address")
	errNoPath = api.Errorf(api.NotFound, "this host has no path to it")
)

type warmOptions struct {
	lookupOptions
	file     string
	parallel int
	quiet    bool
}

// A warmResult is the outcome for one host.
type warmResult struct {
	target  string
	hasPath bool
	// awaitsSA is set if asking again may give more.
	awaitsSA bool
	err      error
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

func warmCommand(a *app) *cobra.Command {
	var o warmOptions
	command := &cobra.Command{
		Use:   "warm [TARGET...]",
		Short: "Resolve a job's hosts and their paths before the job starts",
		Long: `Resolve a job's hosts and their paths before the job starts, and list the hosts that fail.

Hosts may be written as Open MPI, MPICH, MVAPICH, Slurm, Grid Engine, PBS, LSF
and DeepSpeed write them. Run this just before the job, because the server checks
a path again once it is older than the Corefile's "refresh".

If the subnet administrator is slow, warm waits for as long as it makes progress,
and gives up after 15 s with none.`,
		Example: `  ibarpctl warm 'node[001-512]'
  ibarpctl warm "$SLURM_JOB_NODELIST"
  ibarpctl warm --file "$PBS_NODEFILE"`,
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runWarm(c.Context(), a, o, args) },
	}
	a.addDNSFlags(command)
	addHostFileFlag(command, &o.file)
	flags := command.Flags()
	flags.IntVar(&o.parallel, "parallel", defaultParallel, "the most hosts to ask for at once")
	flags.BoolVar(&o.noPaths, "no-paths", false, "do not ask for paths")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "show no progress")
	return command
}

func runWarm(ctx context.Context, a *app, o warmOptions, lists []string) error {
	if o.parallel < 1 || o.parallel > maxParallel {
		return fmt.Errorf("--parallel must be from 1 to %d", maxParallel)
	}
	limit := readingsInFlight
	if o.parallel != defaultParallel {
		limit = o.parallel
	}
	start := time.Now()
	dns, hosts, err := jobHosts(ctx, a, o.file, lists, limit)
	if err != nil {
		return err
	}

	progress := newProgress(a.Stderr, len(hosts), o.quiet)
	results, err := warmInRounds(ctx, o.parallel, len(hosts), func(ctx context.Context, i int) warmResult {
		result := warmHost(ctx, dns, hosts[i], o.lookupOptions)
		if !result.awaitsSA {
			progress.step(result.err != nil)
		}
		return result
	})
	progress.clear()
	if err != nil {
		return err
	}
	took := time.Since(start)

	if !o.noPaths && servesPaths(ctx, a, results) {
		for i, result := range results {
			if result.err == nil && !result.hasPath {
				results[i].err = errNoPath
			}
		}
	}
	report := newWarmReport(results, took)
	if a.json {
		a.out.document(report)
	} else {
		report.print(a.out)
	}
	return report.status().err()
}

func warmHost(ctx context.Context, dns dnsClient, h host, o lookupOptions) warmResult {
	start := time.Now()
	found, err := retry(ctx, func() (answer, error) { return dns.lookup(ctx, h, o) })
	hasIP := slices.ContainsFunc(found.Endpoints, func(e record.Address) bool { return len(e.IPs) > 0 })
	if err == nil && h.Name != "" && !hasIP {
		err = errNoIP
	}
	return warmResult{target: h.text, hasPath: len(found.Paths) > 0, awaitsSA: awaitsSA(found, err, time.Since(start)), err: err}
}

// servesPaths reports whether the server is known to serve paths. Over DNS, a server
// with "paths off" answers just as if there were no path to the host.
func servesPaths(ctx context.Context, a *app, results []warmResult) bool {
	if slices.ContainsFunc(results, func(r warmResult) bool { return r.hasPath }) {
		return true
	}
	if a.server != "" {
		return false // The socket may belong to another server than the one that --server names.
	}
	status, err := a.fetchStatus(ctx)
	return err == nil && status.Engine != nil && status.Engine.Paths != "off"
}

func newWarmReport(results []warmResult, took time.Duration) warmReport {
	report := warmReport{Hosts: len(results), Took: api.SecondsOf(took), Failures: []warmFailure{}}
	for _, result := range results {
		if result.err == nil {
			report.Warm++
			continue
		}
		cause := *errorAsJSON(result.err)
		i := slices.IndexFunc(report.Failures, func(f warmFailure) bool { return f.Error == cause })
		if i < 0 {
			i = len(report.Failures)
			report.Failures = append(report.Failures, warmFailure{Error: cause})
		}
		report.Failures[i].Targets = append(report.Failures[i].Targets, result.target)
	}
	return report
}

func (r warmReport) print(p *printer) {
	p.line("warmed %d of %s in %v", r.Warm, counted(r.Hosts, "host"), brief(r.Took))
	for _, f := range r.Failures {
		p.line("%s: %s", hostlist.Fold(f.Targets), f.Error.Message)
	}
}

func (r warmReport) status() exitStatus {
	status := exitOK
	for _, f := range r.Failures {
		status = max(status, statusOf(&f.Error))
	}
	return status
}
