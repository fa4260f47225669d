// Package resolver turns a name, an IP, a GUID, a LID or a pool into a host's
// endpoints, best first, and into the paths to them.
//
// It owns the order of authority. Names come from inventory files, then from
// upstream DNS, then from what aware nodes advertise, so that no packet can take
// over a name that an operator has set. Addresses come from the fabric, and from
// a file only where ARP cannot ask. The engine knows only the fabric, so every rule
// that weighs a file against the fabric is here.
package resolver
