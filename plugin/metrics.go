package plugin

import (
	"maps"
	"strconv"

	"github.com/coredns/coredns/plugin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// What the handlers count themselves.
var (
	lookups  = newCounter("lookups_total", "Queries in ibarp's zones, by result.", "result")
	failures = newCounter("failures_total", "SERVFAIL answers, by cause.", "cause")

	answered         = lookups.WithLabelValues("answer")
	answeredNoData   = lookups.WithLabelValues("nodata")
	answeredNXDomain = lookups.WithLabelValues("nxdomain")
	answeredServFail = lookups.WithLabelValues("servfail")
	fellThrough      = lookups.WithLabelValues("fallthrough")
)

// What is read from the daemon at each scrape.
var (
	ready           = gauge("ready", "Whether lookups can be answered.")
	logLinesDropped = counter("log_lines_dropped_total", "Log lines over the rate limit, or for which a blocked log had no room.")

	cacheHits      = counter("cache_hits_total", "Cache hits, by level.", "level")
	cacheMisses    = counter("cache_misses_total", "Cache misses, by level.", "level")
	cacheEntries   = gauge("cache_entries", "IPs in level 1 and nodes in level 2.", "level")
	cacheCapacity  = gauge("cache_capacity", "The most nodes that the cache holds.")
	cacheEndpoints = gauge("cache_endpoints", "Endpoints in the cache.")
	peerEndpoints  = gauge("peer_endpoints", "Endpoints in the cache, by state.", "state")
	window         = gauge("window_seconds", "How long a peer is served after it has answered, by kind.", "kind")
	cacheEvictions = counter("cache_evictions_total", "Nodes dropped to make room.")
	pendingLookups = gauge("pending_lookups", "Questions that wait for the fabric.")

	arpMessages = counter("arp_messages_total", "ARP messages.", "group", "direction", "kind")
	arpDrops    = counter("arp_drops_total", "Packets discarded, by reason.", "reason")
	conflicts   = counter("conflicts_total", "Second claimants, by what they claimed.", "kind")

	saQueries  = counter("sa_queries_total", "Path queries to the subnet administrator, by result.", "result")
	saDuration = describe("sa_query_duration_seconds", "The time that path queries took.")
	saRetries  = counter("sa_retries_total", "Path queries that were sent again.")
	saDrops    = counter("sa_drops_total", "Datagrams from the subnet administrator that were discarded, by reason.", "reason")

	portUp            = gauge("port_up", "Whether a local interface can carry traffic.", "interface", "device", "port")
	portRejoining     = gauge("port_rejoining", "Whether a local interface's subnet may be rejoining its groups.", "interface", "device", "port")
	portDeriving      = gauge("port_deriving", "Whether the paths from a local interface are being derived.", "interface", "device", "port")
	saRoundTrip       = gauge("sa_round_trip_seconds", "The time that a local interface's path queries have lately taken.", "interface", "device", "port")
	publishedServices = gauge("published_services", "Services that this node publishes.")
	kernelPaths       = counter("kernel_paths_total", "The kernel's path queries: answered, or why declined.", "result")

	takeoverMoved = gauge("takeover_moved", "An IP that another interface holds a copy of.", "ip", "interface", "to")
	takeoverStuck = gauge("takeover_stuck", "An IP of a failed interface that could not be moved.", "ip", "interface", "reason")

	inventoryHosts    = gauge("inventory_hosts", "Hosts in the inventory.")
	inventoryPorts    = gauge("inventory_ports", "Ports in the inventory.")
	inventoryProblems = gauge("inventory_problems", "Lines skipped, and disagreements between files.")
	inventoryStale    = gauge("inventory_stale", "Whether the last good contents are served because a file cannot be read.")
	inventoryReloads  = counter("inventory_reloads_total", "Rereadings of the files after a change, by result.", "result")
)

func init() {
	for _, c := range append(causes, otherCause) {
		failures.WithLabelValues(c.label) // so that a first failure shows as an increase
	}
	prometheus.MustRegister(collector{})
}

// A collector reports on the daemon that is in force.
type collector struct{}

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range described {
		out <- desc
	}
}

func (collector) Collect(out chan<- prometheus.Metric) {
	d, s := daemon.Current(), scrape(out)
	if d == nil {
		return
	}
	s.flag(ready, d.Ready())
	dropped := logQueue.Dropped()
	if engine := d.Engine(); engine != nil {
		stats := engine.Stats()
		s.cache(&stats)
		s.traffic(&stats, d.Hardware())
		s.status(engine.Status())
		dropped += stats.LogLinesDropped
	}
	s.put(logLinesDropped, float64(dropped))
	if files := d.Inventory(); files != nil {
		s.inventory(files.Stats())
	}
	if keeper := d.Takeover(); keeper != nil {
		s.takeover(keeper.Status())
	}
	if listener := d.KernelPaths(); listener != nil {
		stats := listener.Stats()
		s.put(kernelPaths, float64(stats.Answered), "answered")
		s.each(kernelPaths, stats.Declined)
	}
}

func (s scrape) cache(stats *ibarp.Stats) {
	for level, l := range map[string]ibarp.LevelStats{"1": stats.Level1, "2": stats.Level2} {
		s.put(cacheHits, float64(l.Hits), level)
		s.put(cacheMisses, float64(l.Misses), level)
		s.put(cacheEntries, float64(l.Entries), level)
	}
	s.put(cacheEndpoints, float64(stats.Endpoints))
	s.each(peerEndpoints, stats.EndpointStates)
	s.put(cacheEvictions, float64(stats.Evictions))
	s.put(pendingLookups, float64(stats.Pending))
	s.put(publishedServices, float64(stats.Services))
}

// traffic adds in what the hardware, which may be nil, dropped before the engine saw it.
func (s scrape) traffic(stats *ibarp.Stats, hardware *linux.Host) {
	for class, n := range stats.Messages {
		s.put(arpMessages, float64(n), class.Group, class.Direction, class.Kind)
	}
	drops := map[string]uint64{}
	maps.Copy(drops, stats.Drops)
	if hardware != nil {
		below := hardware.Stats()
		for reason, n := range below.Drops {
			drops[reason] += n
		}
		s.put(saRetries, float64(below.SA.Retries))
		s.put(saDrops, float64(below.SA.Malformed), "malformed")
		s.put(saDrops, float64(below.SA.Late), "late")
	}
	s.each(arpDrops, drops)
	s.each(conflicts, stats.Conflicts)
	s.each(saQueries, stats.PathQueries)
	s.histogram(saDuration, stats.PathLatency)
}

func (s scrape) status(status ibarp.Status) {
	s.put(cacheCapacity, float64(status.Config.Capacity))
	s.put(window, status.AwareWindow.Seconds(), "aware")
	s.put(window, status.LegacyWindow.Seconds(), "legacy")
	for _, i := range status.Interfaces {
		labels := []string{i.Name, i.Port.ID.Device, strconv.Itoa(int(i.Port.ID.Number))}
		s.flag(portUp, i.Up(), labels...)
		s.flag(portRejoining, i.Rejoining, labels...)
		s.flag(portDeriving, i.Deriving, labels...)
		s.put(saRoundTrip, i.SARoundTrip.Seconds(), labels...)
	}
}

func (s scrape) takeover(status *api.Takeover) {
	for _, ip := range status.IPs {
		switch ip.State {
		case api.IPMoved:
			s.put(takeoverMoved, 1, ip.IP.String(), ip.Interface, ip.MovedTo)
		case api.IPStranded, api.IPContested:
			s.put(takeoverStuck, 1, ip.IP.String(), ip.Interface, string(ip.State))
		}
	}
}

func (s scrape) inventory(stats inventory.Stats) {
	s.put(inventoryHosts, float64(stats.Hosts))
	s.put(inventoryPorts, float64(stats.Ports))
	s.put(inventoryProblems, float64(stats.Problems))
	s.flag(inventoryStale, stats.Stale)
	s.put(inventoryReloads, float64(stats.Reloads), "ok")
	s.put(inventoryReloads, float64(stats.Failures), "failed")
}

func newCounter(name, help, label string) *prometheus.CounterVec {
	opts := prometheus.CounterOpts{Namespace: plugin.Namespace, Subsystem: pluginName, Name: name, Help: help}
	return promauto.NewCounterVec(opts, []string{label})
}
