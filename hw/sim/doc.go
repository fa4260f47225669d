// Package sim is an InfiniBand fabric in memory, which carries real ARP packets
// and real SA datagrams.
//
// A [Fabric] has rails and hosts. A [Host] implements [hw.Host]; its ports are
// cabled to rails, and its interfaces sit on ports. Every host has a kernel that
// answers standard ARP and IPv6 neighbour discovery as Linux does. The methods
// that change a rail, a port or an interface are how a test makes faults.
//
// The fabric has no goroutine of its own, so it needs no closing and works under
// testing/synctest. A host that nobody watches costs only its memory. Whether a
// packet arrives is decided when it is sent, so a later fault does not stop it.
// Every method may be called from any goroutine.
package sim
