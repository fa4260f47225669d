// Package neighbours keeps the kernel's neighbour table in line with the engine's cache.
//
// A program hands an IP to rdma_cm, which takes the peer's address from the kernel's table and
// never has it checked. So after an adapter is swapped or an IP moves, a program that
// speaks only RDMA goes on connecting to the old port, whatever DNS says.
//
// A Mender keeps a copy of the table. It compares an entry with the engine's word when the
// entry changes, when a peer claims the IP, and when a lookup serves the IP. So it costs ready
// answers nothing. If the two differ, it asks the engine's holder for the IP by unicast, and the
// kernel reads the reply. That needs no privilege to write the table. It also makes a mistake
// harmless, since a port that no longer has the IP does not reply.
//
// Under the option kernel_arp, the Mender also supplies entries. The kernel then asks it
// before it broadcasts, and the Mender writes the engine's answer into the table.
package neighbours
