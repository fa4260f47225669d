package paths

import (
	"math/bits"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A derivation copies one answer of the SA for peers that are alike.
type derivation struct {
	wanted bool
	// mismatched is set for good once the SA has contradicted a template.
	mismatched bool
	templates  map[likeness]*template
	// users holds the peers that some template has counted.
	users map[Dest]struct{}
}

// Peers of one likeness are taken to have paths that differ only by LID.
type likeness struct {
	partition hw.PKey
	mtu       hw.MTU
	rate      hw.Rate
}

// A template is the SA's latest answer for any peer of one likeness.
type template struct {
	path
	// fetch is the last query that was made to renew it.
	fetch *Fetch
	users uint
}

// Deriving reports whether paths are being derived.
func (d *derivation) Deriving() bool { return d.wanted && !d.mismatched }

func (d *derivation) template(to Peer) *template {
	like := likeness{to.Partition, to.MTU, to.Rate}
	if d.templates[like] == nil {
		// Peers choose what they advertise, so they must not be able to grow this.
		const maxTemplates = 256
		if d.templates == nil || len(d.templates) >= maxTemplates {
			d.templates = map[likeness]*template{}
		}
		d.templates[like] = new(template)
	}
	return d.templates[like]
}

// known returns a peer's own path or a derived one, whichever is newer, and the
// template that can renew it. The zero path is none. The SA verifies a template's
// 1st, 4th, 16th user and so on, which keeps its load logarithmic.
func (t *Table) known(now mono.Time, to Peer) (path, *template) {
	own, asked := t.paths[to.Dest]
	if refused := asked && own.dlid == 0; refused || !to.Derivable || !t.Deriving() {
		return own, nil
	}
	like := t.template(to)
	if like.confirmed <= own.confirmed {
		return own, like
	}
	if _, counted := t.users[to.Dest]; !counted {
		t.users[to.Dest] = struct{}{}
		like.users++
		if bits.OnesCount(like.users) == 1 && bits.TrailingZeros(like.users)%2 == 0 {
			t.fetch(now, to)
		}
	}
	return path{like.confirmed, to.LID, like.traits}, like
}

// renew asks for a path. All the users of a template, which may be nil, share one query.
func (t *Table) renew(now mono.Time, to Peer, like *template) *Fetch {
	if like == nil {
		return t.fetch(now, to)
	}
	if like.fetch == nil || t.fetches[like.fetch.Dest] != like.fetch {
		like.fetch = t.fetch(now, to)
	}
	return like.fetch
}

// verify holds an answer against its template, and makes it the template if it is newer.
func (d *derivation) verify(to Peer, answer path) (agrees bool) {
	if !d.Deriving() {
		return true
	}
	like := d.template(to)
	d.mismatched = like.confirmed != 0 && like.traits != answer.traits
	if answer.confirmed > like.confirmed {
		like.path = answer
	}
	return !d.mismatched
}
