package paths

import (
	"unique"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A path is an answer of the SA. The zero path stands for no answer.
type path struct {
	// confirmed is when the SA was asked. The answer is no older than that.
	confirmed mono.Time
	// dlid is zero if the SA said "no records".
	dlid hw.LID
	// traits is the rest of the record, but for the GIDs. The paths to like peers share it.
	traits unique.Handle[hw.Path]
}

func (p path) exists() bool { return p.dlid != 0 }

func (p path) isRefusal() bool { return p.confirmed != 0 && p.dlid == 0 }

func traitsOf(record hw.Path) unique.Handle[hw.Path] {
	record.SGID = hw.GID{}
	record.DGID = hw.GID{}
	record.DLID = 0
	return unique.Make(record)
}

// expand returns the whole record.
func (p path) expand(sgid, dgid hw.GID) hw.Path {
	var record hw.Path
	if p.exists() {
		record = p.traits.Value()
	}
	record.SGID = sgid
	record.DGID = dgid
	record.DLID = p.dlid
	return record
}

// A store holds paths by Dest. It has two levels only so that each entry is small.
type store map[subnet]map[hw.GUID]path

type subnet struct {
	prefix    uint64
	partition hw.PKey
}

func (d Dest) subnet() subnet { return subnet{d.GID.Prefix(), d.Partition} }

func (s store) get(to Dest) path { return s[to.subnet()][to.GID.GUID()] }

func (s store) put(to Dest, p path) {
	if s[to.subnet()] == nil {
		s[to.subnet()] = map[hw.GUID]path{}
	}
	s[to.subnet()][to.GID.GUID()] = p
}

func (s store) delete(to Dest) {
	delete(s[to.subnet()], to.GID.GUID())
	if len(s[to.subnet()]) == 0 {
		delete(s, to.subnet())
	}
}
