package paths

import (
	"unique"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A path is an answer of the SA. The zero path is none.
type path struct {
	// confirmed is when the question was put: the answer is no older than that.
	confirmed mono.Time
	// dlid is zero for "no records".
	dlid hw.LID
	// traits is the rest but for the GIDs, which the paths to alike peers share.
	traits unique.Handle[hw.Path]
}

func traitsOf(p hw.Path) unique.Handle[hw.Path] {
	p.SGID, p.DGID, p.DLID = hw.GID{}, hw.GID{}, 0
	return unique.Make(p)
}

func (t *Table) expand(p path, to Dest) (whole hw.Path) {
	if p.traits != (unique.Handle[hw.Path]{}) {
		whole = p.traits.Value()
	}
	whole.SGID, whole.DGID, whole.DLID = t.SGID, to.GID, p.dlid
	return whole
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
	if delete(s[to.subnet()], to.GID.GUID()); len(s[to.subnet()]) == 0 {
		delete(s, to.subnet())
	}
}
