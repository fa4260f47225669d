// Package compat holds this checkout's server to what users of the release rely
// on: its Corefiles, its ibarpctl, its metrics and its set of plugins. The tests
// have the build tag compat, since they build both versions:
//
//	make test-compat
//
// The script release names and builds the release, and apidiff compares the Go
// API. test/fabric has the two versions meet on a fabric.
package compat
