package ibarp

import (
	"log/slog"
	"math/bits"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A derivation is a link's state under PathsDerive.
type derivation struct {
	templates map[likeness]*template
	// mismatched is set for good once the SA has contradicted a template.
	mismatched bool
}

// Peers of one likeness are taken to have paths that differ only by LID.
type likeness struct {
	mtu  hw.MTU
	rate hw.Rate
}

// A template is the SA's latest answer for any peer of one likeness.
type template struct {
	path *path
	// fetch is the last query that was made to renew it.
	fetch *fetch
	users uint
}

func (e *Engine) derives(l *link) bool { return e.cfg.Paths == PathsDerive && !l.sa.mismatched }

// templateFor returns the template for a pair, or nil if its path has to come from the SA.
func (e *Engine) templateFor(ep *endpoint, p *pair) *template {
	if !e.derives(p.link) || ep.kind != Aware || ep.node == e.local.node || !onOneRail(ep, p) {
		return nil
	}
	return p.link.sa.template(ep)
}

// onOneRail reports whether we know, without the SA, that a pair's ports are connected.
func onOneRail(ep *endpoint, p *pair) bool {
	if p.heard || !p.covers {
		return p.heard
	}
	for _, other := range ep.pairs {
		if other.link != p.link && other.covers {
			return false
		}
	}
	return true
}

func (d *derivation) template(ep *endpoint) *template {
	like := likeness{ep.mtu, ep.rate}
	if d.templates[like] == nil {
		// Peers choose what they advertise, so they must not be able to grow this.
		const maxTemplates = 64
		if d.templates == nil || len(d.templates) >= maxTemplates {
			d.templates = map[likeness]*template{}
		}
		d.templates[like] = new(template)
	}
	return d.templates[like]
}

// derive returns the template's path with the endpoint's LID. It has the SA verify
// the 1st, 4th, 16th and so on of its users, which keeps the load logarithmic.
func (e *Engine) derive(t *template, ep *endpoint, p *pair) path {
	if !p.derived {
		p.derived = true
		if t.users++; bits.OnesCount(t.users) == 1 && bits.TrailingZeros(t.users)%2 == 0 {
			e.fetchPath(p.link, ep)
		}
	}
	return path{t.path.confirmed, ep.lid, t.path.pathTraits}
}

// renew returns the one query that all of a template's users wait for.
func (e *Engine) renew(t *template, ep *endpoint, p *pair) *fetch {
	if t.fetch != nil {
		select {
		case <-t.fetch.done:
		default:
			return t.fetch
		}
	}
	t.fetch = e.fetchPath(p.link, ep)
	return t.fetch
}

// verifyTemplate holds an answer of the SA against its template, and then makes it the template.
func (e *Engine) verifyTemplate(l *link, ep *endpoint, answer *path) {
	if !e.derives(l) {
		return
	}
	t := l.sa.template(ep)
	if t.path == nil || t.path.pathTraits == answer.pathTraits {
		t.path = answer
		return
	}
	l.sa.derivation = derivation{mismatched: true}
	e.log(slog.LevelWarn, "paths on this fabric differ by more than their LID, so this interface now asks the SA for each",
		slog.String("interface", l.Name), slog.String("dgid", ep.gid.String()))
}
