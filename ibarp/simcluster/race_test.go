//go:build race

package simcluster_test

// The race detector makes the simulator about ten times slower, so the largest tests shrink under it.
func init() {
	raceDetector = true
	*schedules = 40
	*longSchedules = 8
}
