// Package fabric tests the built programs on stock Linux IPoIB and OpenSM, over
// the simulated adapter in test/rig. Its tests have the build tag "fabric" and
// work only inside that virtual machine: start them with test/fabric/run.
package fabric
