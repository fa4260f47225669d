package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// checkDerive says whether "paths derive" is safe from a port. That is a fault only on a host that uses it.
func checkDerive(f *Facts, i *api.Interface) Finding {
	probe, probed := f.Probes[i.Name]
	switch {
	case f.Status == nil:
		return found(Skip, "only a running server can try it")
	case f.pathsOff():
		return found(Skip, "paths are off")
	case !probed:
		return found(Skip, "the interface is not up")
	case probe.Table == nil:
		return found(Skip, "the SA's table of paths was not asked for")
	case probe.Table.Error != "":
		return found(Skip, "the SA gave no table of paths, so each path costs it a query: %s", probe.Table.Error)
	case len(probe.Table.Kinds) == 0:
		return found(Skip, "the SA's table has no path that could be derived")
	case len(probe.Table.Kinds) == 1:
		return found(OK, `"paths derive" is safe: among the SA's %d paths, those to hosts differ only by LID`, probe.Table.Paths)
	}

	finding := judgeUneven(probe.Table.Kinds)
	if f.Status.Engine.Paths != "derive" {
		return found(OK, "every path comes from the SA; %s", finding.Detail)
	}
	return finding.fix(`remove "paths derive" from the Corefile, so that every path comes from the SA`)
}

// judgeUneven takes two or more kinds of path, of which the first is the usual one.
func judgeUneven(kinds []api.PathKind) Finding {
	usual, others := kinds[0], kinds[1:]
	// Peers advertise their own MTU and rate, and nothing else that a path has.
	differsInPolicy := func(kind api.PathKind) bool {
		kind.Example = usual.Example
		kind.MTU = usual.MTU
		kind.Rate = usual.Rate
		return kind != usual
	}
	if i := slices.IndexFunc(others, differsInPolicy); i >= 0 {
		return found(Fail, `"paths derive" is not safe: %s`, contrast(others[i], usual))
	}
	return found(Warn, `"paths derive" is safe only if the peers' own ports, and no links between switches, set paths apart: %s`,
		contrast(others[0], usual))
}

// contrast says how one kind of path differs from another.
func contrast(odd, usual api.PathKind) string {
	usualFields := pathFields(usual)
	var has, others []string
	for i, field := range pathFields(odd) {
		if field != usualFields[i] {
			has = append(has, field)
			others = append(others, usualFields[i])
		}
	}
	return fmt.Sprintf("the path to %v has %s, and the path to %v has %s",
		odd.Example, strings.Join(has, " "), usual.Example, strings.Join(others, " "))
}

// pathFields spells a path's fields with the keys of a path record.
func pathFields(kind api.PathKind) []string {
	return []string{
		fmt.Sprint("sl=", kind.SL),
		fmt.Sprint("mtu=", kind.MTU),
		fmt.Sprint("rate=", kind.Rate),
		fmt.Sprint("life=", kind.Lifetime),
		fmt.Sprint("tclass=", kind.TrafficClass),
		fmt.Sprint("flow=", kind.FlowLabel),
		fmt.Sprint("hop=", kind.HopLimit),
	}
}
