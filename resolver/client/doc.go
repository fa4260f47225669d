// Package client is ibarp for Go applications. It looks up a node's endpoints,
// paths and services in DNS, and publishes services through the control socket.
// It pulls in neither CoreDNS nor the engine.
//
// A target is a host name (node02), an IP, a GUID of 16 hex digits, or the full
// DNS name of one of them (node02.ib.internal). It may also be a LID (703.lid), or
// for Members, Paths and Services a pool (kv.svc), and may have a scope (node02.ib1.via).
//
// Results come best first. They may change at any time, so look a target up
// again before each attempt to connect: the server answers from its cache.
package client
