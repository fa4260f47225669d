package inventory

import "sync"

// maxAddresses is the most IPs, and the most endpoints, that one host can have.
const maxAddresses = 256

// join makes hosts of the files' lines, and adds what it finds wrong to the report.
// The inventory takes the report over.
//
// All lines are indexed before any is judged. So the result does not depend on
// where in the files a name turns out to be on several machines.
func join(files []*file, rep *report) *Inventory {
	lines := indexLines(files, rep) // lines.go
	findMachines(lines)             // machines.go
	hosts := draftHosts(lines)      // drafts.go
	mergeByPorts(lines, hosts)      // merge.go
	attachEndpoints(lines, hosts)   // endpoints.go

	inv := &Inventory{index: lines.index, report: *rep}
	inv.hosts, inv.hostCount = hosts.finish()
	inv.byLID = sync.OnceValue(inv.indexLIDs)
	dumps := wiringsOf(files)
	inv.topology = sync.OnceValue(func() *Topology { return newTopology(inv, dumps) })
	markSharedNames(inv) // shared.go
	return inv
}

// wiringsOf copies what the inventory keeps of the files. The rest of a file would keep its whole text in memory.
func wiringsOf(files []*file) []wiring {
	var wirings []wiring
	for _, f := range files {
		wirings = append(wirings, f.wiring)
	}
	return wirings
}
