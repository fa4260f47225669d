package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

const (
	// maxPartialRecords is ample, since a node sends its parts back to back.
	maxPartialRecords = 256
	// maxItems bounds the endpoints, IPs, services and down ports of a record whose parts are still coming.
	maxItems = 4 * wire.MaxIPs
)

// An assembler holds the records of which only some parts have come.
type assembler map[recordKey]*partialRecord

type recordKey struct {
	guid      hw.GUID
	partition hw.PKey
}

// A partialRecord gathers parts from any number of copies of one record.
type partialRecord struct {
	incarnation wire.Incarnation
	sequence    wire.Sequence
	// parts has nil for each part that is missing.
	parts []*wire.Record
	items int
}

// assemble returns the message's whole record. It returns nil while parts are missing, and if the message is dropped.
func (records assembler) assemble(a Arrival) (*wire.Record, Drop) {
	if a.Parts == 1 {
		return &a.Record, NotDropped
	}
	key := recordKey{a.GUID, a.Link.Partition}
	partial := records[key]
	isSameEngine := partial != nil && partial.incarnation == a.Record.Incarnation
	if isSameEngine && a.Record.Sequence < partial.sequence {
		return nil, DropOutdated
	}
	isSameRecord := isSameEngine && a.Record.Sequence == partial.sequence && int(a.Parts) == len(partial.parts)
	if !isSameRecord {
		partial = records.start(key, a)
	}

	partial.add(a)
	if partial.items > maxItems {
		delete(records, key)
		return nil, DropLimit
	}
	if slices.Contains(partial.parts, nil) {
		return nil, NotDropped
	}
	delete(records, key)
	return partial.join()
}

func (records assembler) start(key recordKey, a Arrival) *partialRecord {
	if len(records) >= maxPartialRecords {
		for arbitrary := range records {
			delete(records, arbitrary)
			break
		}
	}
	records[key] = &partialRecord{
		incarnation: a.Record.Incarnation,
		sequence:    a.Record.Sequence,
		parts:       make([]*wire.Record, a.Parts),
	}
	return records[key]
}

func (p *partialRecord) add(a Arrival) {
	if p.parts[a.Part] != nil {
		return
	}
	part := new(wire.Record)
	part.Join(&a.Record) // This makes a copy, as the message is reused.
	p.parts[a.Part] = part
	p.items += len(part.DownPorts)
	for _, e := range part.Endpoints {
		p.items += 1 + len(e.IPs) + len(e.Services)
	}
}

func (p *partialRecord) join() (*wire.Record, Drop) {
	whole := new(wire.Record)
	for _, part := range p.parts {
		if withinLimits := whole.Join(part); !withinLimits {
			return nil, DropLimit
		}
	}
	return whole, NotDropped
}
