// Package history turns the engine's observations into events, and keeps them.
//
// The engine's cache forgets a quiet node after an hour, so a [Recorder] has its own memory of each port's
// last state. An observation that differs from that is an event. At a start, the Recorder rebuilds that
// memory from the stored events.
//
//	engine ─▶ queue ─▶ known ── events ─┬─▶ watchers, the log
//	                                    └─▶ merger ─▶ store ─▶ the state folder, or memory
//
// One goroutine does all this, so the disk never delays a lookup.
package history
