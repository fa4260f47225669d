// Package e2e tests the plugin through a real CoreDNS on loopback. The server
// runs inside the test process, where tests can break its simulated fabric. A
// process has only one engine, so the tests run one at a time.
//
// The soak test runs only when it is given a length:
//
//	go test ./test/e2e -run Soak -soak 10m -timeout 15m -v
package e2e
