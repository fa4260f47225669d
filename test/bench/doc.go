// Package bench measures the plugin's DNS answers beside CoreDNS's own plugins.
//
// Each server is a process of its own on loopback, and dnsperf makes the load.
// The contenders take turns in short rounds, so that whatever else the machine
// does falls on all alike. Every benchmark runs once, for a few minutes:
//
//	go test ./test/bench -run '^$' -bench . -benchtime 1x -timeout 30m
//
// -rounds sets the number of rounds, and -profiles names a folder for the
// servers' CPU profiles.
package bench
