// Package linux implements hw.Host on the kernel's IPoIB stack, in pure Go.
//
//	What                     Source                     What it needs
//	interfaces and IPs       rtnetlink
//	ports                    /sys/class/infiniband
//	ARP                      a packet socket            CAP_NET_RAW
//	IPv6 neighbours          a raw ICMPv6 socket        CAP_NET_RAW
//	paths                    /dev/infiniband/umadN      read and write access
//	SM restarts (optional)   /dev/infiniband/rdma_cm    read and write access
//	other servers (optional) sock_diag                  the module af_packet_diag
//	the kernel's own paths   RDMA netlink               CAP_NET_ADMIN
//	copies of IPs            rtnetlink                  CAP_NET_ADMIN
//
// A [Host] sees the interfaces of its network namespace. It changes nothing in the kernel's
// configuration; only a [Copier] does. It leaves hw.Port.MTU unknown, because sysfs does not show it.
//
// An interface has one server. If another Host, in any process, is on an interface that
// a Host wants, the Host logs that and takes none until the other has gone.
package linux
