// Package host tests the implementations of hw.Host.
//
// One contract holds hw/sim and hw/linux to the same behaviour. It runs against the simulator
// anywhere, and against the kernel in the rig. The other tests need the rig, and cover what
// only hw/linux has to cope with.
package host
