package sahealth

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A port is a Health and its clock.
type port struct {
	*Health
	now mono.Time
}

func newPort() *port {
	return &port{Health: New(rand.New(rand.NewPCG(1, 1))), now: mono.Time(time.Hour)}
}

func (p *port) wait(d time.Duration) { p.now = p.now.Add(d) }

// ask makes a query that has its outcome after a time.
func (p *port) ask(takes time.Duration, outcome error) News {
	askedAt := p.now
	p.Opened(askedAt)
	p.wait(takes)
	p.Closed()
	return p.Record(p.now, askedAt, outcome)
}

func TestStates(t *testing.T) {
	const quickly = time.Millisecond
	for _, c := range []struct {
		name string
		play func(*port)
		want State
	}{
		{"never asked", func(*port) {}, OK},
		{"a prompt answer", func(p *port) { p.ask(quickly, nil) }, OK},
		{"no records is an answer", func(p *port) { p.ask(quickly, hw.ErrNoPath) }, OK},
		{"one query is declined", func(p *port) { p.ask(quickly, hw.ErrSADeclined) }, OK},
		{"an answer is overdue", func(p *port) {
			p.Opened(p.now)
			p.wait(timers.SASlow)
		}, Slow},
		{"an answer came late", func(p *port) { p.ask(timers.SASlow, nil) }, Slow},
		{"that was a while ago", func(p *port) {
			p.ask(timers.SASlow, nil)
			p.wait(timers.SASlowMemory)
		}, OK},
		{"a query was never answered", func(p *port) { p.ask(hw.SAQueryLifetime, hw.ErrSASilent) }, Silent},
		{"but another was meanwhile", func(p *port) {
			askedAt := p.now
			p.ask(quickly, nil)
			p.Record(p.now, askedAt, hw.ErrSASilent)
		}, OK},
		{"the device cannot be opened", func(p *port) { p.ask(quickly, hw.ErrNoSAAccess) }, NoAccess},
	} {
		p := newPort()
		c.play(p)
		if got := p.State(p.now); got != c.want {
			t.Errorf("%s: state %d, want %d", c.name, got, c.want)
		}
	}
}

func TestAnSAThatSpeaksAgainMayBeANewOne(t *testing.T) {
	p := newPort()
	firstAskedAt := p.now
	first := p.ask(hw.SAQueryLifetime, hw.ErrSASilent)
	second := p.ask(hw.SAQueryLifetime, hw.ErrSASilent)
	if !first.FellSilent || second.FellSilent || p.MayAsk(p.now) {
		t.Errorf("two failures gave %+v and %+v, and the SA may be asked: %v", first, second, p.MayAsk(p.now))
	}
	news := p.ask(time.Millisecond, nil)
	if !news.SpokeAgain || p.SMRestartedAt != firstAskedAt || p.State(p.now) != OK {
		t.Errorf("an answer gave %+v, a restart at %d and state %d", news, p.SMRestartedAt, p.State(p.now))
	}
}
