package plugin

import (
	"strconv"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	bitsPerMegabit = 1e6
	// maxPoolSeries bounds the series, since any peer can make up a pool.
	maxPoolSeries = 256
)

var (
	buildInfo = gauge("build_info", "The server's version, in a label.", "version")

	linkState      = gauge("link_state", "A port's state: 1 down, 2 init, 3 armed, 4 active, or 0 if it is gone.", "device", "port")
	linkInfo       = gauge("link_info", "A port's GUID and LID, in labels.", "device", "port", "guid", "lid")
	linkRate       = gauge("link_rate_bits_per_second", "The rate of an active port.", "device", "port")
	linkBestRate   = gauge("link_best_rate_bits_per_second", "The best rate that a port has had.", "device", "port")
	linkDowns      = counter("link_downs_total", "Times that a port's link has gone down.", "device", "port")
	linkLIDChanges = counter("link_lid_changes_total", "Times that a port has got another LID.", "device", "port")
	linkSMChanges  = counter("link_sm_changes_total", "Times that a port's subnet manager has moved or restarted.", "device", "port")

	poolMembers = gauge("pool_members", "The live members of a pool that this host knows of.", "pool")
)

func (s scrape) putPorts(ports []api.Port) {
	for _, p := range ports {
		number := strconv.Itoa(int(p.Port))
		s.put(linkState, float64(p.State), p.Device, number)
		s.put(linkInfo, 1, p.Device, number, p.GUID.String(), p.LID.String())
		s.put(linkRate, float64(p.Rate)*bitsPerMegabit, p.Device, number)
		s.put(linkBestRate, float64(p.BestRate)*bitsPerMegabit, p.Device, number)
		s.put(linkDowns, float64(p.Downs), p.Device, number)
		s.put(linkLIDChanges, float64(p.LIDChanges), p.Device, number)
		s.put(linkSMChanges, float64(p.SMChanges), p.Device, number)
	}
}

func (s scrape) putPools(pools []query.Pool) {
	for _, pool := range pools[:min(len(pools), maxPoolSeries)] {
		live := 0
		for _, member := range pool.Members {
			if member.IsLive {
				live++
			}
		}
		s.put(poolMembers, float64(live), pool.Name)
	}
}
