package control

import (
	"context"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

var kinds = map[ibarp.Kind]record.Kind{
	ibarp.Aware: record.Aware, ibarp.Legacy: record.Legacy, ibarp.Unidentified: record.Unidentified, ibarp.Static: record.Static,
}

// targets returns what the engine may know a host by, since the ports of a
// legacy host are separate nodes to it. No text at all means every node.
func (b Backend) targets(ctx context.Context, text string) ([]ibarp.Target, error) {
	if b.Engine == nil {
		return nil, errNoEngine
	}
	if text == "" {
		return []ibarp.Target{{}}, nil
	}
	t, err := query.Parse(text)
	if err != nil {
		return nil, api.Errorf(api.BadRequest, "%v", err)
	}
	if t.LID != 0 || t.Pool != "" {
		return nil, api.Errorf(api.BadRequest, "%.80q can be several hosts: give one by its name, IP or GUID", text)
	}
	return b.Resolver.Aliases(ctx, ibarp.Target{Name: t.Name, IP: t.IP, GUID: t.GUID}), nil
}

// entries copies a host's part of the cache, without asking the fabric.
func (b Backend) entries(ctx context.Context, text string) ([]ibarp.Entry, error) {
	targets, err := b.targets(ctx, text)
	if err != nil {
		return nil, err
	}
	if text == "" {
		return b.Engine.Entries(targets[0]), nil
	}
	var entries []ibarp.Entry
	for _, t := range targets {
		for _, entry := range b.Engine.Entries(t) {
			if !slices.ContainsFunc(entries, func(seen ibarp.Entry) bool { return seen.GUID == entry.GUID }) {
				entries = append(entries, entry)
			}
		}
	}
	if len(entries) == 0 {
		return nil, api.Errorf(api.NotFound, "%s is not in the cache", text)
	}
	return entries, nil
}

func (b Backend) nameOf(entry ibarp.Entry) string {
	node := ibarp.Node{GUID: entry.GUID, Name: entry.Name}
	for _, e := range entry.Endpoints {
		node.Endpoints = append(node.Endpoints, e.Endpoint)
	}
	return b.Resolver.NameOf(&node)
}

func (b Backend) flush(ctx context.Context, p *peer, text string) error {
	targets, err := b.targets(ctx, text)
	if err != nil {
		return err
	}
	flushed := 0
	for _, t := range targets {
		flushed += b.Engine.Flush(t)
	}
	return p.send(api.Reply{Flushed: &flushed})
}

func (b Backend) cache(ctx context.Context, p *peer, text string) error {
	entries, err := b.entries(ctx, text)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		node := api.Node{GUID: entry.GUID, Name: b.nameOf(entry), Endpoints: []api.Endpoint{}}
		for _, e := range entry.Endpoints {
			node.Endpoints = append(node.Endpoints, cachedEndpoint(e))
		}
		if err := p.send(api.Reply{Node: &node}); err != nil {
			return err
		}
	}
	return nil
}

func cachedEndpoint(e ibarp.EndpointEntry) api.Endpoint {
	endpoint := api.Endpoint{
		GID: e.GID, LID: e.LID, QPN: e.QPN, PKey: e.PKey, Kind: kinds[e.Kind], IPs: e.IPs,
		Live: e.Live, Age: api.SecondsOf(e.Age), Reached: e.Reached,
	}
	for _, r := range e.Routes {
		path := api.PathOf(record.Path{Path: r.Path, Port: r.Port, Stale: r.Stale})
		endpoint.Paths = append(endpoint.Paths, api.CachedPath{Path: path, Via: r.Via, Age: api.SecondsOf(r.Age)})
	}
	for _, s := range e.Services {
		endpoint.Services = append(endpoint.Services, api.Service(s))
	}
	return endpoint
}
