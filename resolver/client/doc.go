// Package client is ibarp for Go applications. It looks up a node's endpoints,
// paths and services in DNS, and publishes services through the control socket.
// It pulls in neither CoreDNS nor the engine.
//
// A target is a host name (node02), an IP, a GUID of 16 hex digits, or the full
// DNS name of one of them (node02.ib.internal). It may also be a LID (703.lid).
// Members, Paths and Services also take a pool (kv.svc). A scope can follow a
// target, as in node02.ib1.via.
//
// Results come best first. They may change at any time, so look a target up
// again before each attempt to connect. That is cheap, since the server answers from its cache.
// Or have [Client.Watch] tell you of each change.
package client
