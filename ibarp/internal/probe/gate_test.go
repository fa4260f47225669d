package probe

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// broadcastCounts counts the standard requests for each IP.
func (r *rig) broadcastCounts() (perIP map[netip.Addr]int, total int) {
	perIP = map[netip.Addr]int{}
	for _, p := range r.packets {
		if !p.Message.Extended {
			perIP[p.Message.Questions[0].IP]++
			total++
		}
	}
	return perIP, total
}

func TestSilentBroadcastsKeepToTheirLimit(t *testing.T) {
	r := newRig()
	var last *Inquiry
	for i := range 1000 {
		last = r.Ask(forIP(i, neigh.CheckIP))
	}
	r.at(1000)
	perIP, total := r.broadcastCounts()
	if want := broadcastBurst + silentRate; total != want || len(perIP) != total {
		t.Errorf("%d broadcasts for %d IPs in a second; want %d, and no retry before all first tries", total, len(perIP), want)
	}
	r.at(2100)
	if !errors.Is(last.Err, query.ErrBusy) || r.Misses.last(last.Question).at != 0 {
		t.Errorf("a check that has no turn within 2 s ends with %v, or counts as a miss", last.Err)
	}
}

func TestAnAnsweredBroadcastCostsNothing(t *testing.T) {
	r := newRig()
	for i := range 3000 {
		r.Ask(forIP(i, neigh.CheckIP))
	}
	answered := 0
	for ms := range 1001 {
		r.at(ms)
		for _, p := range r.packets[answered:] {
			r.Follow(&neigh.Changes{Answered: []neigh.Question{neigh.WhoHas(p.Message.Questions[0].IP, hw.DefaultPKey)}})
		}
		answered = len(r.packets)
	}
	const limit = broadcastBurst + broadcastRate
	if _, total := r.broadcastCounts(); total < limit-2 || total > limit+2 {
		t.Errorf("%d broadcasts in a second, want %d", total, limit)
	}
}

func TestAskersAndChecksTakeTurns(t *testing.T) {
	r := newRig()
	for i := range 2000 {
		r.Ask(forIP(i, neigh.Find))
	}
	r.at(600)
	otherAsker := forIP(3000, neigh.Find)
	otherAsker.Asker = 2
	check := forIP(3001, neigh.CheckIP)
	r.Ask(otherAsker)
	r.Ask(check)
	r.at(1900)
	perIP, _ := r.broadcastCounts()
	if perIP[otherAsker.Target.IP] != 3 || perIP[check.Target.IP] != 4 {
		t.Errorf("beside a flood, another asker has had %d tries, and a check %d", perIP[otherAsker.Target.IP], perIP[check.Target.IP])
	}
}
