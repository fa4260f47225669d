// Package sa asks a subnet administrator (SA) for paths. A [Client] merges equal
// queries, caps those in flight and retries the unanswered. It leaves the moving
// of datagrams to a [Transport], and has no goroutine while nobody is asking.
//
// It is kept importable for compatibility and tests: new programs should not build on it.
package sa
