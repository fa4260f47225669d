package ibarp

import (
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// maxPartialRecords is ample, since a node sends its parts back to back.
const maxPartialRecords = 256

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
func (e *Engine) assemble(a arrival) (*wire.Record, dropReason) {
	if a.Parts == 1 {
		return &a.Record, ""
	}
	key := recordKey{a.GUID, a.link.partition}
	p := e.partial[key]
	sameLife := p != nil && p.incarnation == a.Record.Incarnation
	switch {
	case sameLife && a.Record.Sequence < p.sequence:
		return nil, dropOutdated
	case !sameLife || a.Record.Sequence > p.sequence || int(a.Parts) != len(p.parts):
		p = &partialRecord{incarnation: a.Record.Incarnation, sequence: a.Record.Sequence, parts: make([]*wire.Record, a.Parts)}
		makeRoom(e.partial, maxPartialRecords)
		e.partial[key] = p
	}
	withinLimits := p.add(a.Part, &a.Record)
	if withinLimits && slices.Contains(p.parts, nil) {
		return nil, ""
	}

	delete(e.partial, key)
	whole := new(wire.Record)
	for _, part := range p.parts {
		if withinLimits = withinLimits && whole.Join(part); !withinLimits {
			return nil, dropLimit
		}
	}
	return whole, ""
}

// add keeps a copy of a part, and reports whether the record may still be within limits.
func (p *partialRecord) add(number uint8, part *wire.Record) bool {
	const maxItems = 4 * wire.MaxIPs
	if p.parts[number] == nil {
		p.parts[number] = new(wire.Record)
		p.parts[number].Join(part)
		for _, ep := range part.Endpoints {
			p.items += 1 + len(ep.IPs) + len(ep.Services)
		}
	}
	return p.items <= maxItems
}

// makeRoom drops an arbitrary record from a full table.
func makeRoom(records map[recordKey]*partialRecord, limit int) {
	for key := range records {
		if len(records) < limit {
			return
		}
		delete(records, key)
	}
}
