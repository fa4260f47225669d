// Package test drives the NSS module through libc, against made-up DNS servers.
// The tests have the build tag nss, and nss/test/run builds what they need.
package test
