// Package wire reads and writes ARP packets: the standard ones of RFC 4391, and
// ibarp's extended ones. docs/maintainers/protocol.md describes the bytes.
package wire
