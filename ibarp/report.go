package ibarp

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/core"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/logqueue"
)

// logBurst is how many lines the log takes at once.
const logBurst = 20

// A reporter tells the counters, the log and the observer what the core has done. It never blocks.
type reporter struct {
	stats Stats
	// observer is nil until Engine.Observe is called.
	observer func(query.Observation)
	logger   *slog.Logger
	logLimit *rate.Limiter
	logQueue *logqueue.Queue
}

func newReporter() *reporter {
	return &reporter{
		stats:    newStats(),
		logLimit: rate.NewLimiter(rate.Every(timers.LogLine), logBurst),
		logQueue: new(logqueue.Queue),
	}
}

func (r *reporter) logTo(log *slog.Logger) { r.logger = r.logQueue.Logger(log.Handler()) }

func (r *reporter) log(level slog.Level, text string, attrs ...slog.Attr) {
	if allowed := r.logLimit.Allow(); allowed {
		r.logger.LogAttrs(context.Background(), level, text, attrs...)
	} else {
		r.logQueue.Drop()
	}
}

func (r *reporter) dropped(why neigh.Drop) { r.stats.Drops[string(why)]++ }

func (r *reporter) sendFailed(err error) {
	r.dropped(dropSendFailed)
	if errors.Is(err, hw.ErrMTU) {
		r.log(slog.LevelError, "an interface's MTU is too small for ibarp's messages",
			slog.Int("min_mtu", wire.MaxSent), slog.String("error", err.Error()))
	}
}

func (r *reporter) report(work *core.Work) {
	r.stats.Evictions += uint64(work.Evictions)
	for i := range work.Packets {
		if p := &work.Packets[i]; !p.Solicit.IsValid() {
			r.stats.Messages[classOf(&p.Message, "out")]++
		}
	}
	for _, change := range work.Local {
		r.reportLocal(change)
	}
	for _, news := range work.SANews {
		r.reportSA(news)
	}
	for _, report := range work.Reports {
		r.stats.countReport(report)
	}
	for _, conflict := range work.Conflicts {
		r.reportConflict(conflict)
	}
	for _, observation := range work.Observed {
		r.observer(observation)
	}
}

func (r *reporter) reportLocal(change self.Change) {
	l := change.Link
	switch change.Kind {
	case self.LinkUp, self.LinkDown, self.NewLID:
		level, state := slog.LevelWarn, "down"
		if l.Up() {
			level, state = slog.LevelInfo, "up"
		}
		r.log(level, "interface is "+state, slog.String("interface", l.Name),
			slog.String("port", l.Port.ID.String()), slog.String("lid", l.Port.LID.String()))
	case self.AnswersARP:
		r.log(slog.LevelWarn, "this host's ports answer ARP for each other's IPs, so connections can reach the wrong one; "+
			"fix it with: sysctl -w net.ipv4.conf.all.arp_ignore=1", slog.String("interface", l.Name))
	case self.IgnoresARP:
		r.log(slog.LevelWarn, "the kernel ignores ARP for an IP, so it is not advertised; with two ports in one subnet, "+
			"give each its own routing table, or set rp_filter=2 and arp_filter=0",
			slog.String("interface", l.Name), slog.String("ip", l.Unanswered[0].String()), slog.Int("ips", len(l.Unanswered)))
	case self.TooLarge:
		r.log(slog.LevelWarn, "this host has more addresses than a node record holds; the rest are not advertised",
			slog.Int("max_interfaces", wire.MaxEndpoints), slog.Int("max_ips", wire.MaxIPs))
	}
}

func (r *reporter) reportConflict(c neigh.Conflict) {
	r.stats.Conflicts[string(c.What)]++
	key := c.What
	text := "conflict: two nodes claim one " + string(c.What) + "; the first keeps it"
	switch c.What {
	case neigh.Flux:
		key = neigh.IP
		text = "ARP flux: two ports of one host answer for one IP; on that host, set net.ipv4.conf.all.arp_ignore=1"
	case neigh.IP:
		text += " (if both are ports of one host, set net.ipv4.conf.all.arp_ignore=1 there)"
	}
	r.log(slog.LevelWarn, text, slog.String(string(key), c.Subject.String()),
		slog.String("holder", c.Holder.String()), slog.String("rival", c.Rival.String()))
}

func (r *reporter) reportSA(news core.SANews) {
	from := slog.String("interface", news.From.Name)
	dgid := slog.String("dgid", news.DGID.String())
	switch {
	case news.FellSilent:
		r.log(slog.LevelWarn, "the SA does not answer; is a subnet manager running?", from)
	case news.Declined != nil:
		r.log(slog.LevelWarn, news.Declined.Error(), from, dgid)
	case news.NoTable != nil:
		r.log(slog.LevelInfo, "the SA has not given its table of paths, so this interface asks for each path",
			from, slog.String("error", news.NoTable.Error()))
	case news.SpokeAgain:
		r.log(slog.LevelInfo, "the SA answers again", from)
	}
	if news.Mismatch {
		r.log(slog.LevelWarn, "paths on this fabric differ by more than their LID, "+
			"so this interface asks the SA for each until they agree again", from, dgid)
	}
}
