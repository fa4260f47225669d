package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// targets returns all that the engine may know a host by, since the ports of a
// legacy host are separate nodes to the engine. No text at all means every node.
func (b Backend) targets(ctx context.Context, text string) ([]query.Target, error) {
	if b.Engine == nil {
		return nil, errNoEngine
	}
	if text == "" {
		return []query.Target{{}}, nil
	}
	target, err := b.parseTarget(text)
	if err != nil {
		return nil, err
	}
	return b.Resolver.Aliases(ctx, target), nil
}

// parseTarget reads a target that names one host, perhaps in one of the server's zones.
func (b Backend) parseTarget(text string) (query.Target, error) {
	zones := append([]string{b.Zone}, b.OtherZones...)
	reference, err := query.ParseWithin(text, zones...)
	isSeveral := reference.LID != 0 || reference.Pool != ""
	switch {
	case err != nil:
		return query.Target{}, api.Errorf(api.BadRequest, "%v", err)
	case reference.Zone != "":
		message := fmt.Sprintf("%.80q is not in a zone that this server has: %s", text, strings.Join(zones, ", "))
		return query.Target{}, &api.Error{Code: api.BadRequest, Message: message, UnservedZone: reference.Zone}
	case isSeveral:
		return query.Target{}, api.Errorf(api.BadRequest, "%.80q can be several hosts: give one by its name, IP or GUID", text)
	}
	return reference.Target, nil
}

// entries copies a host's part of the cache, without asking the fabric.
func (b Backend) entries(ctx context.Context, text string) ([]query.Entry, error) {
	targets, err := b.targets(ctx, text)
	if err != nil {
		return nil, err
	}
	if text == "" {
		return b.Engine.Entries(targets[0]), nil
	}
	var entries []query.Entry
	for _, t := range targets {
		for _, entry := range b.Engine.Entries(t) {
			isListed := slices.ContainsFunc(entries, func(listed query.Entry) bool { return listed.GUID == entry.GUID })
			if !isListed {
				entries = append(entries, entry)
			}
		}
	}
	if len(entries) == 0 {
		return nil, api.Errorf(api.NotFound, "%s is not in the cache", text)
	}
	return entries, nil
}

func (b Backend) nameOf(entry query.Entry) string {
	node := query.Answer{GUID: entry.GUID, Name: entry.Name}
	for _, e := range entry.Endpoints {
		node.Endpoints = append(node.Endpoints, e.Endpoint)
	}
	return b.Resolver.NameOf(node)
}

func (b Backend) flush(ctx context.Context, c *client, text string) error {
	targets, err := b.targets(ctx, text)
	if err != nil {
		return err
	}
	flushed := 0
	for _, t := range targets {
		flushed += b.Engine.Flush(t)
	}
	return c.send(api.Reply{Flushed: &flushed})
}

func (b Backend) cache(ctx context.Context, c *client, text string) error {
	entries, err := b.entries(ctx, text)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		node := api.Node{GUID: entry.GUID, Name: b.nameOf(entry), Endpoints: []api.Endpoint{}}
		for _, e := range entry.Endpoints {
			node.Endpoints = append(node.Endpoints, cachedEndpoint(e))
		}
		if err := c.send(api.Reply{Node: &node}); err != nil {
			return err
		}
	}
	return nil
}

func cachedEndpoint(e query.EndpointEntry) api.Endpoint {
	endpoint := api.Endpoint{
		GID: e.GID, LID: e.LID, QPN: e.QPN, PKey: e.PKey, Kind: record.KindOf(e.Kind), IPs: e.IPs,
		Live: e.Live, Age: api.SecondsOf(e.Age), Reached: e.Reached,
	}
	for _, r := range e.Routes {
		path := api.PathOf(record.Path{Path: r.Path, Port: r.Port, Stale: r.Stale, Derived: r.Derived})
		endpoint.Paths = append(endpoint.Paths, api.CachedPath{Path: path, Via: r.Via, Age: api.SecondsOf(r.Age)})
	}
	for _, s := range e.Services {
		endpoint.Services = append(endpoint.Services, api.Service(s))
	}
	return endpoint
}
