package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/past"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// A timeFlag is a flag whose value is a TIME.
type timeFlag struct{ at time.Time }

func (f *timeFlag) Set(text string) (err error) {
	now := time.Now()
	f.at, err = past.ParseTime(text, now)
	// A log's time may come from a clock that is a little ahead.
	if err == nil && f.at.After(now.Add(time.Minute)) {
		return fmt.Errorf("that is in the future: it is now %s", past.Format(now))
	}
	return err
}

func (*timeFlag) String() string { return "" }
func (*timeFlag) Type() string   { return "TIME" }

const (
	sinceUsage = "leave out what happened before this time"
	timeHelp   = `A TIME is a local time such as "2027-01-31 03:10", a time in RFC 3339, or an age such as 12h or 7d.`
)

func historyCommand(a *app) *cobra.Command {
	var since timeFlag
	command := &cobra.Command{
		Use:   "history [TARGET...]",
		Short: "Print what has happened to the cluster's ports and hosts",
		Long: `Print the events that this host has heard of, oldest first: ports that went down or came up,
new LIDs and rates, hosts that came and went, and members that joined or left a pool.
With --json, each event is one line.

` + timeHelp,
		Example:           "  ibarpctl history --since 12h\n  ibarpctl history 'node[02-05]' 703.lid",
		ValidArgsFunction: a.completeHosts,
		RunE:              func(c *cobra.Command, args []string) error { return runHistory(c.Context(), a, args, since.at) },
	}
	command.Flags().Var(&since, "since", sinceUsage)
	return command
}

func runHistory(ctx context.Context, a *app, lists []string, since time.Time) error {
	filter, err := a.eventFilter(ctx, lists)
	if err != nil {
		return err
	}
	events, err := a.fetchHistory(ctx, api.Request{Since: since})
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(a.out)
	out := &printer{w: buffered}
	foundTarget := false
	for i := range events {
		e := &events[i]
		if filter.Passes(e) {
			foundTarget = foundTarget || !past.IsAboutGap(e)
			a.printEvent(out, e)
		}
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if foundTarget {
		return nil
	}
	return a.checkHeardOf(ctx, lists, filter)
}

// checkHeardOf fails if the history has no event of any target. Otherwise a misspelt name would look like a healthy host.
func (a *app) checkHeardOf(ctx context.Context, lists []string, filter past.Filter) error {
	if len(lists) == 0 {
		return nil
	}
	events, err := a.fetchHistory(ctx, api.Request{})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(events, func(e api.Event) bool { return !past.IsAboutGap(&e) && filter.Passes(&e) }) {
		return nil
	}
	return api.Errorf(api.NotFound, "this server has no event of %s: check the name, and whether that host runs ibarp", strings.Join(lists, " "))
}

// eventFilter returns the filter for the targets of a command line.
func (a *app) eventFilter(ctx context.Context, lists []string) (past.Filter, error) {
	if len(lists) == 0 {
		return past.NewFilter(nil), nil
	}
	hosts, err := parseLists(lists)
	if err != nil {
		return past.Filter{}, err
	}
	var targets []query.Target
	hasIP := false
	for _, h := range hosts {
		if !h.Scope.IsZero() {
			return past.Filter{}, fmt.Errorf("%s has a scope, and events have none", h.text)
		}
		targets = append(targets, h.Target)
		hasIP = hasIP || h.IP.IsValid()
	}
	filter := past.NewFilter(targets)
	if !hasIP {
		return filter, nil
	}
	for _, withIPs := range []api.EventType{api.PortSeen, api.IPClaimed, api.PortDown} {
		events, err := a.fetchHistory(ctx, api.Request{Type: withIPs})
		if err != nil {
			return past.Filter{}, err
		}
		for i := range events {
			filter.Learn(&events[i])
		}
	}
	return filter, nil
}

// printEvent prints an event on one line.
func (a *app) printEvent(out *printer, e *api.Event) {
	if a.json {
		e.Detail = e.Describe()
		out.streamed(e)
		return
	}
	const layout = "%s  %-14s  %-12s  %s"
	at := e.Time.Local().Format(past.Layout + ".000")
	if e.Missed > 0 {
		out.line(layout, at, "missed", "-", counted(e.Missed, "event")+", which came faster than they were read")
	}
	out.line(layout, at, cmp.Or(string(e.Type), e.Kind), cmp.Or(e.Name, known(e.Node), "-"), e.Describe())
}
