// Package takeover copies a failed port's IPs to a surviving port, for peers that keep an IP.
//
// The planner decides. It is told the time, the links' states and what they hear, and has no
// goroutine, lock or I/O. A [Keeper] runs it beside the engine, on the same reports.
//
//	          its port fails         nobody else claims it
//	Home ───────────────────▶ Moving ─────────────────────▶ Moved
//	  ▲                       ▲ │  ▲    the survivor fails   │ │
//	  │                       │ ▼  └─────────────────────────┘ │
//	  │               Stranded, Contested                      │
//	  └──────────── its port has been up for the hold-down ────┘
package takeover
