package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// This file reads the SA's table of paths, to tell whether "paths derive" would be right from a port.

const (
	// tablePatience bounds the wait for a table, which a hardened SA never sends.
	tablePatience = 3 * time.Second
	// switchPatience bounds the time in which switches are told from hosts.
	switchPatience = 5 * time.Second
	// maxPathKinds is how many kinds of path are reported. A fabric with so many is plainly uneven.
	maxPathKinds = 16
)

// probeTable reads one table from a port, and sums it up.
func (b Backend) probeTable(ctx context.Context, local ibarp.InterfaceStatus) *api.PathTable {
	tableCtx, cancel := context.WithTimeout(ctx, tablePatience)
	defer cancel()
	table, err := b.Engine.QueryPathTable(tableCtx, hw.TableQuery{Port: local.Port.ID, SGID: local.Addr.GID, PKey: local.PKey})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("none came within %v", tablePatience)
	}
	if err != nil {
		return &api.PathTable{Error: err.Error()}
	}

	ctx, cancel = context.WithTimeout(ctx, switchPatience)
	defer cancel()
	summary := &api.PathTable{Paths: len(table)}
	for _, alike := range groupAlike(derivable(table, local.Addr.GID.GUID())) {
		i := slices.IndexFunc(alike, func(path hw.Path) bool { return b.mayLeadToHost(ctx, local.Port.ID, path) })
		if i >= 0 {
			summary.Kinds = append(summary.Kinds, pathKind(alike[i]))
		}
		if len(summary.Kinds) == maxPathKinds {
			break
		}
	}
	return summary
}

// derivable leaves out the paths that are never derived: the port's own, and those to ports that share a LID.
func derivable(table []hw.Path, own hw.GUID) []hw.Path {
	portsAt := map[hw.LID]int{}
	for _, path := range table {
		portsAt[path.DLID]++
	}
	return slices.DeleteFunc(slices.Clone(table), func(path hw.Path) bool {
		return path.DGID.GUID() == own || portsAt[path.DLID] > 1
	})
}

// groupAlike gathers the paths that differ only by their ends. The largest group is first.
func groupAlike(paths []hw.Path) [][]hw.Path {
	var groups [][]hw.Path
	indexOf := map[api.PathKind]int{}
	for _, path := range paths {
		kind := pathKind(path)
		kind.Example = hw.GID{}
		if _, isListed := indexOf[kind]; !isListed {
			indexOf[kind] = len(groups)
			groups = append(groups, nil)
		}
		i := indexOf[kind]
		groups[i] = append(groups[i], path)
	}
	slices.SortStableFunc(groups, func(a, b []hw.Path) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

func pathKind(path hw.Path) api.PathKind {
	return api.PathKind{
		Example:      path.DGID,
		SL:           path.SL,
		MTU:          path.MTU,
		Rate:         path.Rate,
		Lifetime:     path.Lifetime,
		TrafficClass: path.TrafficClass,
		FlowLabel:    path.FlowLabel,
		HopLimit:     path.HopLimit,
	}
}

// mayLeadToHost reports false only if the SA says that a path ends at a switch or a router.
// A switch's own port often has another MTU or rate than the hosts have.
func (b Backend) mayLeadToHost(ctx context.Context, from hw.PortID, path hw.Path) bool {
	node, err := b.Engine.QueryLID(ctx, from, path.DLID)
	return err != nil || node.Type == hw.NodeAdapter || node.Type == hw.NodeUnknown
}
