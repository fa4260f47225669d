// Package containers runs the image under crun, in the rig. The tests stand in for
// the kubelet: they turn the shipped manifests into what a container runtime takes.
package containers
