// Package sim is an InfiniBand fabric in memory, which carries real ARP packets
// and real SA datagrams.
//
// A [Fabric] has rails and hosts. A [Host] implements [hw.Host]; its ports are
// cabled to rails, and its interfaces sit on ports. Every host has a kernel that
// answers standard ARP and IPv6 neighbour discovery as Linux does. The methods
// that change a rail, port or interface are the fault switches.
//
// The fabric has no goroutine of its own, so it needs no closing and works under
// testing/synctest. A host that nobody watches costs only its memory. Whether a
// packet arrives is settled when it is sent: a fault spares what is in flight.
// Every method may be called from any goroutine.
package sim
