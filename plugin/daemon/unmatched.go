package daemon

import (
	"path"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw/linux"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// unmatched returns the Corefile's `interfaces` and `via` lines that match no interface now.
// That is no reason not to start, since an interface can appear later.
func (d *Daemon) unmatched() []api.Unmatched {
	if d.fabric == nil {
		return nil
	}
	existing := d.fabric.interfaceNames()
	chosen := existing
	if len(d.cfg.Interfaces) > 0 {
		chosen = matching(d.cfg.Interfaces, existing)
		if len(chosen) == 0 {
			return []api.Unmatched{{Option: "interfaces", Patterns: d.cfg.Interfaces, Existing: existing}}
		}
	}
	var unmatched []api.Unmatched
	for _, patterns := range d.cfg.Server.Via {
		if len(matching(patterns, chosen)) == 0 {
			unmatched = append(unmatched, api.Unmatched{Option: "via", Patterns: patterns, Existing: chosen})
		}
	}
	return unmatched
}

func matching(patterns, names []string) []string {
	var matched []string
	for _, name := range names {
		matches := func(pattern string) bool {
			isMatch, _ := path.Match(pattern, name) // The Corefile's reader has refused any bad pattern.
			return isMatch
		}
		if slices.ContainsFunc(patterns, matches) {
			matched = append(matched, name)
		}
	}
	return matched
}

// interfaceNames returns the names of all the host's IPoIB interfaces, whether or not they are chosen.
func (f *fabric) interfaceNames() []string {
	var names []string
	if f.hardware == nil {
		for _, i := range f.engine.Status().Interfaces {
			names = append(names, i.Name)
		}
		return names
	}
	interfaces, _ := linux.Interfaces() // The engine logs why it cannot read them.
	for _, i := range interfaces {
		names = append(names, i.Name)
	}
	return names
}
