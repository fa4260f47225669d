package ibarp

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

const (
	logInterval = 5 * time.Second
	logBurst    = 20
)

// The outbox holds packets and log lines until the lock has been released.
type outbox struct {
	packets  []outgoing
	lines    []logLine
	logLimit *rate.Limiter
	unlogged int
}

// An outgoing is an ARP packet, or else a neighbour solicitation.
type outgoing struct {
	from    hw.InterfaceID
	to      hw.Addr
	arp     []byte
	solicit netip.Addr
}

type logLine struct {
	level slog.Level
	text  string
	attrs []slog.Attr
}

func newOutbox() outbox { return outbox{logLimit: rate.NewLimiter(rate.Every(logInterval), logBurst)} }

func (e *Engine) send(from *link, to hw.Addr, m *wire.Message) {
	e.counters.message(m, outbound)
	e.post(outgoing{from: from.ID, to: to, arp: m.Append(nil)})
}

func (e *Engine) post(p outgoing) {
	e.outbox.packets = append(e.outbox.packets, p)
	e.wake()
}

func (e *Engine) log(level slog.Level, text string, attrs ...slog.Attr) {
	o := &e.outbox
	if !o.logLimit.AllowN(e.time(), 1) {
		o.unlogged++
		return
	}
	if o.unlogged > 0 {
		attrs = append(attrs, slog.Int("earlier_lines_dropped", o.unlogged))
		o.unlogged = 0
	}
	o.lines = append(o.lines, logLine{level, text, attrs})
	e.wake()
}

func (e *Engine) unlockAndSend() {
	packets, lines, log := e.outbox.packets, e.outbox.lines, e.cfg.Log
	e.outbox.packets, e.outbox.lines = nil, nil
	e.mu.Unlock()

	for _, p := range packets {
		if err := e.transmit(p); err != nil {
			// A lost packet is no news: whoever needs an answer asks again.
			e.lock()
			e.counters.drops[dropSendFailed]++
			e.mu.Unlock()
		}
	}
	for _, line := range lines {
		log.LogAttrs(context.Background(), line.level, line.text, line.attrs...)
	}
}

func (e *Engine) transmit(p outgoing) error {
	if p.solicit.IsValid() {
		return e.host.Solicit(p.from, p.solicit)
	}
	return e.host.Send(p.from, p.to, p.arp)
}
