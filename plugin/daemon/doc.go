// Package daemon runs the parts of which a process has only one: the engine with
// its attachment to the fabric, the inventory, the control socket, the DNS socket,
// and the listener for the kernel's path queries.
//
// Each loaded Corefile has one [Daemon]. During a reload there are two. The new one
// borrows every part of the old one that it can use, so that the cache, the sockets
// and their clients survive. The new options take effect on the borrowed parts only
// when the old Daemon stops, so a reload that fails has nothing to undo.
//
//	Start ──▶ pending ── the current Daemon stops ──▶ current ── Stop ──▶ gone
//	             └────── Abandon ──▶ gone
//
// If there is no current Daemon, Start makes the new one current at once.
package daemon
