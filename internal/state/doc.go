// Package state keeps what the server must remember across a restart, in the state folder.
//
// Each part of the server has a [File] of its own, which holds one value as JSON:
//
//	{"version": 1, "data": VALUE}
//
// The version is that of the value's format. A file is replaced atomically, so a crash
// leaves either the old value or the new one.
//
// Trouble with the disk never stops the server. Files are written in the background,
// and each problem is logged:
//
//	Problem                          What happens
//	a file has another version       it is neither read nor written
//	a file is damaged                it is renamed to NAME.damaged, and started afresh
//	the disk is full or read-only    the write is tried again every minute
//	the disk hangs                   reading and closing give up after two seconds
package state
