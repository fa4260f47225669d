// Package test calls the NSS module through libc, against fake DNS servers and the real one.
// The tests have the build tag nss. Run them with nss/test/run, which builds what they need.
package test
