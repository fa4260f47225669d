// Package rig lays out a fabric inside the virtual machine of test/rig, for one
// test at a time: subnet managers, cables, hosts as network namespaces, and the
// programs on them. All of it is undone when the test ends.
//
// The package takes its expected values from sysfs and the stock tools, and uses
// none of ibarp's code for that. So a bug in ibarp cannot hide in an expectation.
//
// A function that does not return an error fails the test instead, and so must
// be called from the test's goroutine.
package rig
