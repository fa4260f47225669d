// Package rig lays out a fabric inside the virtual machine of test/rig, for one
// test at a time: subnet managers, cables, hosts as network namespaces, and the
// programs on them. All of it is undone when the test ends.
//
// It shares no code with ibarp, so that what it reads from sysfs and the stock
// tools is an independent account of the fabric.
//
// A function that does not return an error fails the test instead, and so must
// be called from the test's goroutine.
package rig
