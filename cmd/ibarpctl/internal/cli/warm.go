package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/hostlist"
	api "github.com/ibarp/coredns-ibarp/internal/controlapi"
)

const (
	maxParallel     = 1024
	maxHostFileSize = 64 << 20
	warmAttempts    = 3
	warmPause       = 200 * time.Millisecond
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

Run it just before the job: an entry that is older than twice the server's
"refresh" is checked again before it is used.`,
		Example:           "  ibarpctl warm 'node[001-512]'\n  ibarpctl warm \"$SLURM_JOB_NODELIST\"\n  ibarpctl warm --file hostfile",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return a.warm(c.Context(), o, args) },
	}
	a.addDNSFlags(command)
	flags := command.Flags()
	flags.StringVarP(&o.file, "file", "f", "", "read targets from a `file`, such as an MPI host file; - is standard input")
	flags.IntVar(&o.parallel, "parallel", 32, "the most hosts to ask for at once")
	flags.BoolVar(&o.noPaths, "no-paths", false, "do not ask for paths")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "show no progress")
	mustSetUp(command.MarkFlagFilename("file"))
	return command
}

func (a *app) warm(ctx context.Context, o warmOptions, lists []string) error {
	if o.parallel < 1 || o.parallel > maxParallel {
		return fmt.Errorf("--parallel must be from 1 to %d", maxParallel)
	}
	fromFile, err := a.readHostFile(o.file)
	if err != nil {
		return err
	}
	hosts, err := parseHosts(append(lists, fromFile...))
	if err != nil {
		return err
	}
	if o.server, o.zone, err = a.findDNS(ctx, hosts[0]); err != nil {
		return err
	}

	start, failures := time.Now(), make([]error, len(hosts))
	progress := newProgress(a.Stderr, len(hosts), o.quiet)
	err = inParallel(ctx, o.parallel, len(hosts), func(ctx context.Context, i int) error {
		failures[i] = o.warmOne(ctx, hosts[i])
		progress.step(failures[i] != nil)
		return failures[i]
	})
	progress.clear()
	if err != nil {
		return err
	}
	return a.printWarmReport(summarise(hosts, failures, time.Since(start)))
}

func (q question) warmOne(ctx context.Context, h host) error {
	for attempt := 1; ; attempt++ {
		err := q.ask(ctx, h, new(answer))
		if api.CodeOf(err) != api.TryAgain || attempt == warmAttempts {
			return err
		}
		select {
		case <-time.After(warmPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (a *app) readHostFile(path string) ([]string, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return readHostLists("standard input", a.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readHostLists(path, file)
}

// readHostLists skips comments, and the settings that MPI's host files have
// after a name: "node01 slots=4" and "node01:4".
func readHostLists(name string, r io.Reader) ([]string, error) {
	limited := &io.LimitedReader{R: r, N: maxHostFileSize + 1}
	lines := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	var lists []string
	for number := 1; lines.Scan(); number++ {
		line, _, _ := strings.Cut(lines.Text(), "#")
		for word := range strings.FieldsSeq(line) {
			if strings.Count(word, ":") == 1 {
				word, _, _ = strings.Cut(word, ":")
			}
			if strings.Contains(word, "=") {
				continue
			}
			if _, err := parseHosts([]string{word}); err != nil {
				return nil, fmt.Errorf("%s, line %d: %w", name, number, err)
			}
			lists = append(lists, word)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxHostFileSize>>20)
	}
	return lists, nil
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
