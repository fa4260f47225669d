// Package sa asks a subnet administrator (SA) for paths. A [Client] merges equal
// queries, sends as many at a time as the SA keeps up with, and repeats those that are
// lost. It leaves the moving of datagrams
// to a [Transport], and has no goroutine while nobody is asking.
package sa
