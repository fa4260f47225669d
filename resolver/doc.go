// Package resolver turns a name, an IP or a GUID into a host's endpoints, best
// first, and into the paths to them.
//
// It owns the order of authority. Names come from inventory files, then from
// upstream DNS, then from what aware nodes advertise, so that no packet can take
// over a name that an operator has set. Addresses come from the fabric, and from
// a file only where ARP cannot ask.
package resolver
