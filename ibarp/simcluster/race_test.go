//go:build race

package simcluster_test

// The race detector makes each schedule some ten times slower.
func init() { *schedules = 40 }
