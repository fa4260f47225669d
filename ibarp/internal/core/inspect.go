package core

import (
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/neigh"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// This file reads and flushes the cache. It never asks the fabric.

// NodesOf returns the GUIDs of a target's nodes, or of all nodes for the zero Target.
// It may list a GUID twice, or one that the cache lacks.
func (c *Core) NodesOf(target query.Target) []hw.GUID {
	index := &c.Cache.Index
	var guids []hw.GUID
	switch {
	case target.IsZero():
		return index.GUIDs()
	case target.IP.IsValid():
		for _, l := range c.Self.Links {
			if holder := index.Holder(target.IP, l.Partition); holder != nil {
				guids = append(guids, holder.Node.GUID)
			}
		}
	case target.GUID != 0:
		guids = append(guids, target.GUID)
		for ep := range index.OnPort(target.GUID) {
			guids = append(guids, ep.Node.GUID)
		}
	case index.Named(target.Name) != nil:
		guids = append(guids, index.Named(target.Name).GUID)
	}
	return guids
}

// Holders returns the holder of each of some IPs that is on-link and has been heard.
func (c *Core) Holders(ips []netip.Addr) []query.IPHolder {
	var holders []query.IPHolder
	for _, ip := range ips {
		link := c.Self.Links.For(ip)
		if link == nil {
			continue
		}
		if ep := c.holderOf(ip, link); ep != nil {
			holders = append(holders, c.describeHolder(ip, ep))
		}
	}
	return holders
}

func (c *Core) describeHolder(ip netip.Addr, ep *neigh.Endpoint) query.IPHolder {
	n := ep.Node
	holder := query.IPHolder{
		IP:    ip,
		GUID:  n.GUID,
		Name:  n.Name,
		Aware: slices.ContainsFunc(n.Endpoints, func(ep *neigh.Endpoint) bool { return ep.ServedAs() == query.Aware }),
		Live:  n == c.Cache.Local || ep.Live() && ep.Kind != query.Unidentified,
	}
	for _, sibling := range n.Endpoints {
		holder.Ports = append(holder.Ports, sibling.Port())
	}
	return holder
}

// Entry copies a node out of the cache.
func (c *Core) Entry(n *neigh.Node) query.Entry {
	entry := query.Entry{GUID: n.GUID, Name: n.Name, UnicastOnly: n.UnicastOnly()}
	for _, ep := range n.Endpoints {
		entry.Endpoints = append(entry.Endpoints, c.endpointEntry(ep))
	}
	return entry
}

func (c *Core) endpointEntry(ep *neigh.Endpoint) query.EndpointEntry {
	c.Cache.ApplyAgeing(ep)
	criteria := c.criteria()
	ips := slices.Clip(criteria.IPs(ep))
	notOffered := ep.IPs[len(ips):]
	entry := query.EndpointEntry{
		Endpoint: describe(ep, criteria.Via(ep), append(ips, notOffered...)),
		LMC:      ep.Traits().LMC,
		Live:     ep.Live(),
		Age:      c.Now.Sub(ep.Heard),
	}
	for _, l := range c.Self.Links {
		if ep.Contact(l).Reaches() {
			entry.Reached = append(entry.Reached, l.Name)
		}
		path, ok := c.SA.Table(l).Peek(c.Now, c.SA.peer(ep, l), c.maxPathAge())
		if !ok || l.Partition != ep.Partition {
			continue
		}
		path.Via = l.Name
		entry.Routes = append(entry.Routes, query.RouteEntry{Route: path.Route, Age: c.Now.Sub(path.Confirmed)})
		if !ep.IsAware() && !path.Stale {
			entry.LID = path.Path.DLID
		}
	}
	return entry
}

// Flush forgets the misses, the polls and the NodeRecords. For everything, it forgets
// the paths too. The caller forgets the nodes, since there may be many.
func (c *Core) Flush(everything bool) {
	c.Prober.Misses.Clear()
	c.Prober.ForgetPolls()
	c.SA.directory.Flush()
	if everything {
		c.SA.resetPaths()
	}
	c.Versions.ChangeAll()
}
