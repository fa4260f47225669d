// Package control serves the unix socket through which operators inspect a
// running ibarp, and applications publish services. docs/reference/socket.md describes
// the protocol; package client and ibarpctl speak it.
//
// Each client has a goroutine of its own and is sent copies, so that no client
// can hold up another, the engine or DNS.
package control
