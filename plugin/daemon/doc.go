// Package daemon runs what a process has only one of: the attachment to the
// fabric with its engine, the inventory, the control socket and the listener for
// the kernel's path queries.
//
// Each loaded Corefile has one [Daemon]. During a reload two exist, and the new
// one borrows every part of the old that it can use, so that the cache, sockets
// and clients live on. Nothing borrowed changes until the old one stops, which
// leaves a failed reload with nothing to undo.
//
//	Start ──▶ pending ── the current one stops ──▶ current ── Stop ──▶ gone
//	             └────── Abandon ──▶ gone
//
// With no current Daemon, Start skips the wait.
package daemon
