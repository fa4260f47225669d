package plugin

import (
	"strings"
	"unicode"

	"github.com/coredns/coredns/plugin"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ibarp/coredns-ibarp/ibarp"
)

// described lists every metric that the collector can report.
var described []*prometheus.Desc

func describe(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc(prometheus.BuildFQName(plugin.Namespace, pluginName, name), help, labels, nil)
	described = append(described, desc)
	return desc
}

// A metric is a counter or a gauge whose value is kept elsewhere.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) metric {
	return metric{describe(name, help, labels...), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) metric {
	return metric{describe(name, help, labels...), prometheus.GaugeValue}
}

// A scrape is one reading of the metrics by Prometheus. Its methods add values to the reading.
type scrape chan<- prometheus.Metric

// put adds one value, with a value for each of the metric's labels.
func (s scrape) put(m metric, value float64, labels ...string) {
	for i, label := range labels {
		// Prometheus requires UTF-8, but Linux allows any bytes in an interface's name.
		labels[i] = strings.ToValidUTF8(label, string(unicode.ReplacementChar))
	}
	s <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

// putFlag adds 1 for true, and 0 for false.
func (s scrape) putFlag(m metric, set bool, labels ...string) {
	if set {
		s.put(m, 1, labels...)
	} else {
		s.put(m, 0, labels...)
	}
}

// putEach adds a value for each key of a map. The key is the metric's one label.
func (s scrape) putEach(m metric, byLabel map[string]uint64) {
	for label, n := range byLabel {
		s.put(m, float64(n), label)
	}
}

func (s scrape) putHistogram(desc *prometheus.Desc, h ibarp.Histogram) {
	buckets := map[float64]uint64{}
	for i, bound := range h.Bounds {
		buckets[bound.Seconds()] = h.Counts[i]
	}
	s <- prometheus.MustNewConstHistogram(desc, h.Count, h.Sum.Seconds(), buckets)
}
