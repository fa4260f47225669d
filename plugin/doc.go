// Package plugin is the ibarp plugin for CoreDNS, which importing it registers.
// It owns the Corefile's syntax, the DNS answers and the metrics. README.md is
// its manual.
package plugin
