// Package host tests the implementations of hw.Host. One contract holds hw/sim
// and hw/linux to the same behaviour: the simulator's half runs anywhere, and the
// kernel's in the rig, beside the tests of what only hw/linux has to cope with.
package host
