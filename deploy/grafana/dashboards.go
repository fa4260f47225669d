package main

// A board is one dashboard.
type board struct {
	// name is the file's name, and the end of the dashboard's UID.
	name, title string
	// isForOneHost adds the variable $instance.
	isForOneHost bool
	panels       []panel
}

// A panel shows one query.
type panel struct {
	kind  panelKind
	title string
	query string
	// unit is Grafana's name for the values' unit. legend names each line of a graph, or the values' column of a table.
	unit, legend string
}

type panelKind int

const (
	// A number is the value now. A faultCount is a number that should be zero.
	number panelKind = iota
	faultCount
	list
	graph
)

// These queries choose ports. A port that has never been active has a best rate of zero, and is a spare.
const (
	downPorts     = `coredns_ibarp_link_state <= 1 and coredns_ibarp_link_best_rate_bits_per_second > 0`
	slowPorts     = `coredns_ibarp_link_rate_bits_per_second > 0 < coredns_ibarp_link_best_rate_bits_per_second`
	downsInPeriod = `round(increase(coredns_ibarp_link_downs_total[$__range])) > 0`
)

var fleet = board{name: "fleet", title: "ibarp: fleet", panels: []panel{
	{kind: number, title: "Hosts that are ready", query: `sum(coredns_ibarp_ready)`},
	{kind: faultCount, title: "Hosts that are not ready, or not scraped", query: `count(up{job="ibarp"} == 0 or coredns_ibarp_ready == 0) or vector(0)`},
	{kind: faultCount, title: "Ports that are down or gone", query: `count(` + downPorts + `) or vector(0)`},
	{kind: faultCount, title: "Ports that are slow", query: `count(` + slowPorts + `) or vector(0)`},
	{kind: list, title: "Ports that went down, most often first", query: `sort_desc(` + downsInPeriod + `)`, legend: "downs"},
	{kind: list, title: "Ports that are down (1) or gone (0) now", query: downPorts, legend: "state"},
	{kind: list, title: "Active ports, by rate", query: `count_values("Gbps", (coredns_ibarp_link_rate_bits_per_second > 0) / 1e9)`, legend: "ports"},
	{kind: list, title: "Versions", query: `count by (version) (coredns_ibarp_build_info)`, legend: "hosts"},
	{kind: graph, title: "Links that went down", query: `sum(increase(coredns_ibarp_link_downs_total[$__rate_interval]))`, legend: "downs"},
	{kind: graph, title: "Ports that got another LID", query: `sum(increase(coredns_ibarp_link_lid_changes_total[$__rate_interval]))`, legend: "ports"},
	{kind: graph, title: "Ports whose subnet manager changed", query: `sum(increase(coredns_ibarp_link_sm_changes_total[$__rate_interval]))`, legend: "ports"},
	{kind: graph, title: "Live members of each pool", query: `max by (pool) (coredns_ibarp_pool_members)`, legend: "{{pool}}"},
	{kind: graph, title: "Lookups", query: `sum by (result) (rate(coredns_ibarp_lookups_total[$__rate_interval]))`, unit: "reqps", legend: "{{result}}"},
	{kind: graph, title: "Queries to the SA", query: `sum by (result) (rate(coredns_ibarp_sa_queries_total[$__rate_interval]))`, unit: "reqps", legend: "{{result}}"},
}}

const (
	here       = `{instance="$instance"}`
	portLegend = "{{device}}/{{port}}"
)

var host = board{name: "host", title: "ibarp: one host", isForOneHost: true, panels: []panel{
	{kind: number, title: "Ready", query: `coredns_ibarp_ready` + here, unit: "bool_yes_no"},
	{kind: number, title: "Active ports", query: `count(coredns_ibarp_link_state` + here + ` == 4) or vector(0)`},
	{kind: number, title: "Hosts in the cache", query: `coredns_ibarp_cache_entries{instance="$instance",level="2"}`},
	{kind: faultCount, title: "Downs in this period", query: `round(sum(increase(coredns_ibarp_link_downs_total` + here + `[$__range])))`},
	{
		kind: list, title: "Ports", unit: "bps", legend: "rate",
		query: `coredns_ibarp_link_rate_bits_per_second` + here + ` * on (instance, device, port) group_left (guid, lid) coredns_ibarp_link_info`,
	},
	{kind: graph, title: "State: 4 active, 2 waits for the SM, 1 down, 0 gone", query: `coredns_ibarp_link_state` + here, legend: portLegend},
	{kind: graph, title: "Rate", query: `coredns_ibarp_link_rate_bits_per_second` + here, unit: "bps", legend: portLegend},
	{kind: graph, title: "Downs", query: `increase(coredns_ibarp_link_downs_total` + here + `[$__rate_interval])`, legend: portLegend},
	{kind: graph, title: "Lookups", query: `sum by (result) (rate(coredns_ibarp_lookups_total` + here + `[$__rate_interval]))`, unit: "reqps", legend: "{{result}}"},
	{kind: graph, title: "Failed lookups", query: `rate(coredns_ibarp_failures_total` + here + `[$__rate_interval])`, unit: "reqps", legend: "{{cause}}"},
	{kind: graph, title: "ARP messages", query: `sum by (direction) (rate(coredns_ibarp_arp_messages_total` + here + `[$__rate_interval]))`, unit: "pps", legend: "{{direction}}"},
	{kind: graph, title: "Queries to the SA", query: `sum by (result) (rate(coredns_ibarp_sa_queries_total` + here + `[$__rate_interval]))`, unit: "reqps", legend: "{{result}}"},
}}

var boards = []board{fleet, host}
