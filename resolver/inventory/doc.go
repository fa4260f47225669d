// Package inventory reads the files that a cluster's operators already have: hosts
// files, the output of ibnetdiscover and of ip neigh, and ibacm_hosts.data. It tells
// the formats apart by their content, joins their lines into hosts, and watches the
// files for changes.
//
// A [Source] reads the files, and each reading gives an [Inventory] that never changes.
// A reading has two stages:
//
//  1. Each file is parsed alone. detect.go finds its format, and hosts.go, dump.go,
//     neigh.go and acm.go are the parsers. They give hostLines and portLines.
//     A dump also gives the switches and cables of the [Topology].
//  2. The lines of all files are joined into hosts. join.go lists the steps.
//
// The code uses these words:
//
//   - A dump is the output of ibnetdiscover.
//   - An address is an IP or a port: something to which a line can give a name.
//   - A mention is one name on one line. The first on a line is canonical, as in
//     hosts(5), and the others are aliases.
//   - An interface name is a host's name with a word for the fabric added, such as
//     node02-ib0. Its stem is node02. Any other name is its own stem.
//   - A line's machine is the stem of the name of the host that the line is about.
package inventory
