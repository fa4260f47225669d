// Package wire encodes and decodes standard and extended ARP messages, as
// docs/protocol.md lays them out.
package wire
