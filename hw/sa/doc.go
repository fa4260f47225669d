// Package sa asks a subnet administrator (SA) for paths, for tables of paths, and for the port that has a LID.
//
// A [Client] merges equal queries, sends as many at a time as the SA keeps up with, and
// repeats those that are lost. A [Transport] moves its datagrams. It has no goroutine
// while nobody is asking. A [Subscriber] gets the SM's reports of ports that come and go.
package sa
