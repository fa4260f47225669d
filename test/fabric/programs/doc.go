// Package programs runs Debian's RDMA programs in the rig, unmodified, with a
// host name that only ibarp can resolve.
package programs
