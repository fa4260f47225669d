package neigh

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

const (
	// maxPartialRecords is ample, since a node sends its parts back to back.
	maxPartialRecords = 256
	maxItems          = 4 * wire.MaxIPs
)

// An assembler holds the records of which some parts have come.
type assembler map[recordKey]*partialRecord

type recordKey struct {
	guid      hw.GUID
	partition hw.PKey
}

// A partialRecord gathers parts from any number of copies of one record.
type partialRecord struct {
	incarnation wire.Incarnation
	sequence    wire.Sequence
	parts       []*wire.Record
	// items counts the endpoints, IPs and services so far.
	items int
}

// assemble returns the message's whole record, or nil while parts are missing.
func (records assembler) assemble(a Arrival) (*wire.Record, Drop) {
	if a.Parts == 1 {
		return &a.Record, ""
	}
	key := recordKey{a.GUID, a.Link.Partition}
	p := records[key]
	sameLife := p != nil && p.incarnation == a.Record.Incarnation
	switch {
	case sameLife && a.Record.Sequence < p.sequence:
		return nil, DropOutdated
	case !sameLife || a.Record.Sequence > p.sequence || int(a.Parts) != len(p.parts):
		for arbitrary := range records {
			if len(records) < maxPartialRecords {
				break
			}
			delete(records, arbitrary)
		}
		p = &partialRecord{incarnation: a.Record.Incarnation, sequence: a.Record.Sequence, parts: make([]*wire.Record, a.Parts)}
		records[key] = p
	}
	if p.parts[a.Part] == nil {
		p.parts[a.Part] = new(wire.Record)
		p.parts[a.Part].Join(&a.Record) // a copy, as the message is reused
		p.items += len(a.Record.DownPorts)
		for _, ep := range a.Record.Endpoints {
			p.items += 1 + len(ep.IPs) + len(ep.Services)
		}
	}
	if p.items <= maxItems && slices.Contains(p.parts, nil) {
		return nil, ""
	}

	delete(records, key)
	whole := new(wire.Record)
	for _, part := range p.parts {
		if p.items > maxItems || !whole.Join(part) {
			return nil, DropLimit
		}
	}
	return whole, ""
}
