// Package takeover keeps a failed port's IPs reachable, by copying them to a working port
// of the same host. It serves peers that hold on to an IP, such as NFS and NVMe-oF clients.
//
// The interface to which the administrator gave an IP is its home. An interface that holds
// a copy is a stand-in. Another host that answers for the IP is a rival.
//
//	          its port fails          no rival answers
//	Home ───────────────────▶ Moving ─────────────────────▶ Moved
//	  ▲                       ▲ │  ▲    the stand-in fails   │ │
//	  │                       │ ▼  └─────────────────────────┘ │
//	  │               Stranded, Contested                      │
//	  └──────────── its port has been up for the hold-down ────┘
//
// The planner makes the decisions. It is told the time, the state of the interfaces and
// what they hear, and it has no goroutine, lock or I/O. A [Keeper] feeds it the host's
// reports, and carries out each plan.
package takeover
