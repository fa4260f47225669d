package plugin

import (
	"maps"
	"strconv"

	"github.com/coredns/coredns/plugin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/neighbours"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/ibarp/takeover"
	"github.com/ibarp/coredns-ibarp/plugin/daemon"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// The handlers update these counters as they answer.
var (
	lookups  = newCounter("lookups_total", "Queries in ibarp's zones, by result.", "result")
	failures = newCounter("failures_total", "SERVFAIL answers, by cause.", "cause")

	answered         = lookups.WithLabelValues("answer")
	answeredNoData   = lookups.WithLabelValues("nodata")
	answeredNXDomain = lookups.WithLabelValues("nxdomain")
	answeredServFail = lookups.WithLabelValues("servfail")
	fellThrough      = lookups.WithLabelValues("fallthrough")
)

// portLabels name a local interface and its port.
var portLabels = []string{"interface", "device", "port"}

// The collector reads these metrics from the daemon at each scrape.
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
	saTables   = counter("sa_tables_total", "Queries for the subnet administrator's whole table of paths, by result.", "result")
	saDuration = describe("sa_query_duration_seconds", "The time that path queries took.")
	saRetries  = counter("sa_retries_total", "Path queries that were sent again.")
	saDrops    = counter("sa_drops_total", "Datagrams from the subnet administrator that were discarded, by reason.", "reason")

	portUp            = gauge("port_up", "Whether a local interface can carry traffic.", portLabels...)
	portRejoining     = gauge("port_rejoining", "Whether a local interface's subnet may be rejoining its groups.", portLabels...)
	portDeriving      = gauge("port_deriving", "Whether the paths from a local interface are being derived.", portLabels...)
	saRoundTrip       = gauge("sa_round_trip_seconds", "The time that a local interface's path queries have lately taken.", portLabels...)
	publishedServices = gauge("published_services", "Services that this node publishes.")
	withheldServices  = gauge("withheld_services", "Published services that are not offered, because nothing listens on their port.")
	kernelPaths       = counter("kernel_paths_total", "The kernel's path queries: answered, or why declined.", "result")
	kernelNeighbours  = counter("kernel_neighbours_total", "Wrong entries in the kernel's neighbour table, by what became of them.", "result")
	kernelARPRequests = counter("kernel_arp_requests_total", "The kernel's requests for an address: answered, or left to its broadcast.", "result")
	kernelARPEntries  = gauge("kernel_arp_entries", "Entries that ibarp has in the kernel's neighbour table.")

	trapReports     = counter("trap_reports_total", "The subnet manager's reports of ports, by who gave them to this host.", "source")
	trapsSubscribed = gauge("traps_subscribed", "Whether a port gets the subnet manager's reports.", "device", "port")

	takeoverMoved = gauge("takeover_moved", "An IP that another interface holds a copy of.", "ip", "interface", "to")
	takeoverStuck = gauge("takeover_stuck", "An IP of a failed interface that could not be moved.", "ip", "interface", "reason")

	inventoryHosts    = gauge("inventory_hosts", "Hosts in the inventory.")
	inventoryPorts    = gauge("inventory_ports", "Ports in the inventory.")
	inventoryProblems = gauge("inventory_problems", "Lines skipped, and disagreements between files.")
	inventoryStale    = gauge("inventory_stale", "Whether the last good contents are served because a file cannot be read.")
	inventoryReloads  = counter("inventory_reloads_total", "Rereadings of the files after a change, by result.", "result")
)

func init() {
	// Each cause starts at zero, so that its first failure shows as an increase.
	for _, c := range query.Troubles {
		failures.WithLabelValues(c.Label)
	}
	prometheus.MustRegister(collector{})
}

// A collector reports the current daemon's metrics to Prometheus.
type collector struct{}

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range described {
		out <- desc
	}
}

func (collector) Collect(out chan<- prometheus.Metric) {
	d := daemon.Current()
	if d == nil {
		return
	}
	s := scrape(out)
	s.putFlag(ready, d.Ready())
	dropped := logQueue.Dropped()
	if engine := d.Engine(); engine != nil {
		stats := engine.Stats()
		s.putCache(&stats)
		s.putARP(&stats, d.Hardware())
		s.putSA(&stats, d.Hardware())
		s.put(trapReports, float64(stats.ReportsFromSA), "sa")
		s.put(trapReports, float64(stats.ReportsFromPeers), "peer")
		s.putStatus(engine.Status())
		dropped += stats.LogLinesDropped
	}
	s.put(logLinesDropped, float64(dropped))
	s.put(buildInfo, 1, d.Version())
	if recorder := d.History(); recorder != nil {
		s.putPorts(recorder.OwnPorts())
		s.putPools(d.Engine().Pools())
	}
	if files := d.Inventory(); files != nil {
		s.putInventory(files.Stats())
	}
	if keeper := d.Takeover(); keeper != nil {
		s.putTakeover(keeper.Status())
	}
	if mender := d.Mender(); mender != nil {
		s.putNeighbours(mender.Stats(), d.KernelARP() != nil)
	}
	if subscriber := d.Traps(); subscriber != nil {
		for _, status := range subscriber.Status() {
			s.putFlag(trapsSubscribed, status.Subscribed, status.Port.Device, strconv.Itoa(int(status.Port.Number)))
		}
	}
	if listener := d.KernelPaths(); listener != nil {
		stats := listener.Stats()
		s.put(kernelPaths, float64(stats.Answered), "answered")
		s.putEach(kernelPaths, stats.Declined)
	}
}

func (s scrape) putNeighbours(stats neighbours.Stats, kernelARP bool) {
	s.put(kernelNeighbours, float64(stats.Mended), "mended")
	s.put(kernelNeighbours, float64(stats.Failed), "failed")
	s.put(kernelNeighbours, float64(stats.Permanent), "permanent")
	if kernelARP {
		s.put(kernelARPRequests, float64(stats.Answered), "answered")
		s.put(kernelARPRequests, float64(stats.Declined), "declined")
		s.put(kernelARPEntries, float64(stats.Supplied))
	}
}

func (s scrape) putCache(stats *ibarp.Stats) {
	s.putCacheLevel("1", stats.Level1)
	s.putCacheLevel("2", stats.Level2)
	s.put(cacheEndpoints, float64(stats.Endpoints))
	s.putEach(peerEndpoints, stats.EndpointStates)
	s.put(cacheEvictions, float64(stats.Evictions))
	s.put(pendingLookups, float64(stats.Pending))
	s.put(publishedServices, float64(stats.Services))
	s.put(withheldServices, float64(stats.Withheld))
}

func (s scrape) putCacheLevel(level string, stats ibarp.LevelStats) {
	s.put(cacheHits, float64(stats.Hits), level)
	s.put(cacheMisses, float64(stats.Misses), level)
	s.put(cacheEntries, float64(stats.Entries), level)
}

// putARP counts the packets that the engine dropped together with those that never
// reached it. In a simulation, hardware is nil.
func (s scrape) putARP(stats *ibarp.Stats, hardware *linux.Host) {
	for class, n := range stats.Messages {
		s.put(arpMessages, float64(n), class.Group, class.Direction, class.Kind)
	}
	drops := map[string]uint64{}
	maps.Copy(drops, stats.Drops)
	if hardware != nil {
		for reason, n := range hardware.Stats().Drops {
			drops[reason] += n
		}
	}
	s.putEach(arpDrops, drops)
	s.putEach(conflicts, stats.Conflicts)
}

func (s scrape) putSA(stats *ibarp.Stats, hardware *linux.Host) {
	s.putEach(saQueries, stats.PathQueries)
	s.putEach(saTables, stats.PathTables)
	s.putHistogram(saDuration, stats.PathLatency)
	if hardware != nil {
		client := hardware.Stats().SA
		s.put(saRetries, float64(client.Retries))
		s.put(saDrops, float64(client.Malformed), "malformed")
		s.put(saDrops, float64(client.Late), "late")
	}
}

func (s scrape) putStatus(status ibarp.Status) {
	s.put(cacheCapacity, float64(status.Config.Capacity))
	s.put(window, status.AwareWindow.Seconds(), "aware")
	s.put(window, status.LegacyWindow.Seconds(), "legacy")
	for _, i := range status.Interfaces {
		labels := []string{i.Name, i.Port.ID.Device, strconv.Itoa(int(i.Port.ID.Number))}
		s.putFlag(portUp, i.Up(), labels...)
		s.putFlag(portRejoining, i.Rejoining, labels...)
		s.putFlag(portDeriving, i.Deriving, labels...)
		s.put(saRoundTrip, i.SARoundTrip.Seconds(), labels...)
	}
}

func (s scrape) putTakeover(status takeover.Status) {
	for _, ip := range status.IPs {
		switch ip.State {
		case takeover.Moved:
			s.put(takeoverMoved, 1, ip.IP.String(), ip.Interface, ip.MovedTo)
		case takeover.Stranded, takeover.Contested:
			s.put(takeoverStuck, 1, ip.IP.String(), ip.Interface, string(ip.State))
		}
	}
}

func (s scrape) putInventory(stats inventory.Stats) {
	s.put(inventoryHosts, float64(stats.Hosts))
	s.put(inventoryPorts, float64(stats.Ports))
	s.put(inventoryProblems, float64(stats.Problems))
	s.putFlag(inventoryStale, stats.Stale)
	s.put(inventoryReloads, float64(stats.Reloads), "ok")
	s.put(inventoryReloads, float64(stats.Failures), "failed")
}

func newCounter(name, help, label string) *prometheus.CounterVec {
	opts := prometheus.CounterOpts{Namespace: plugin.Namespace, Subsystem: pluginName, Name: name, Help: help}
	return promauto.NewCounterVec(opts, []string{label})
}
