package plugin

import (
	"context"
	"errors"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/plugin/internal/qname"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// A resolution works out the records for one question about one of our zones.
type resolution struct {
	*handler
	qname.Name
	zone  qname.Zone
	qtype uint16
	asker query.Asker
	lease *view.Lease
	// records has the answer so far, in the form of the type records.
	records []byte
}

// run adds the records that are asked for. If it adds none and returns nil, the name exists without them.
func (r *resolution) run(ctx context.Context) error {
	switch r.Kind {
	case qname.Apex:
		return nil
	case qname.Branch:
		return r.checkScope()
	case qname.BranchOrNode:
		return r.answerBranchOrNode(ctx)
	case qname.Node:
		return r.answerNode(ctx)
	case qname.Ports:
		return r.answerPorts(ctx)
	case qname.Paths:
		return r.answerPaths(ctx)
	case qname.Services:
		return r.checkExists(ctx)
	case qname.Service:
		return r.answerService(ctx)
	}
	return query.ErrNotFound
}

// query returns the query that is enough to choose an IP.
func (r *resolution) query() query.Query {
	return query.Query{Target: r.Target, Scope: r.Scope, Asker: r.asker}
}

// wholeQuery returns the query for whole records, which have LIDs and include bare ports.
func (r *resolution) wholeQuery() query.Query {
	q := r.query()
	q.LIDs = true
	q.AllPorts = true
	return q
}

func (r *resolution) lookup(ctx context.Context, q query.Query) (query.Answer, error) {
	return r.resolver.Lookup(ctx, q, r.lease)
}

// checkExists is for a name that has no records of the type that is asked for.
func (r *resolution) checkExists(ctx context.Context) error {
	_, err := r.lookup(ctx, r.query())
	return err
}

// checkScope finds out whether a name that has only a scope names anything local.
func (r *resolution) checkScope() error {
	r.lease.NoStore() // No lookup has tied the lease to our interfaces.
	if r.ScopeLabels == "" {
		return nil
	}
	return r.resolver.CheckScope(r.Scope)
}

// branchPatience is long enough for an engine to answer.
const branchPatience = 20 * time.Millisecond

// answerBranchOrNode is for a name such as "svc", which has names below it, and may also be a host's.
// It always exists, since NXDOMAIN would deny the names below it too (RFC 8020). Resolvers ask
// for it on their way to those names, so it does not keep them waiting for a host that nobody knows.
func (r *resolution) answerBranchOrNode(ctx context.Context) error {
	if !r.resolver.Knows(r.Target.Name) {
		q := r.query()
		q.Deadline = mono.Now().Add(branchPatience)
		if _, err := r.lookup(ctx, q); err != nil {
			return r.checkScope()
		}
	}
	err := r.answerNode(ctx)
	if query.IsAbsent(err) {
		return r.checkScope()
	}
	return err
}

func (r *resolution) answerNode(ctx context.Context) error {
	switch {
	case r.Target.Pool != "":
		return r.answerPool(ctx)
	case r.qtype == dns.TypeA || r.qtype == dns.TypeAAAA:
		node, err := r.lookup(ctx, r.query())
		r.addIPs(node)
		return err
	case r.qtype == dns.TypeTXT || r.qtype == record.TypeAddress:
		node, err := r.lookup(ctx, r.wholeQuery())
		r.addAddresses(node)
		return err
	case r.qtype == dns.TypePTR && r.Target.LID != 0:
		return r.answerLIDsNames(ctx)
	case r.qtype == dns.TypePTR:
		return r.answerName(ctx)
	}
	return r.checkExists(ctx)
}

func (r *resolution) answerName(ctx context.Context) error {
	q := r.query()
	q.Named = true
	node, err := r.lookup(ctx, q)
	if node.Name != "" {
		r.add([]byte(r.zoneForNames().Host(node.Name)))
	}
	return err
}

func (r *resolution) answerPaths(ctx context.Context) error {
	if r.qtype != dns.TypeTXT {
		return r.checkExists(ctx)
	}
	q := r.wholeQuery()
	q.Routes = true
	node, err := r.lookup(ctx, q)
	if errors.Is(err, query.ErrPathsOff) {
		return nil // The node exists, and has no path records.
	}
	for i, route := range node.Routes() {
		path := record.Path{Path: route.Path, Port: route.Port, Pref: uint16(i), Stale: route.Stale, Derived: route.Derived}
		r.add(path.AppendTXT(nil))
	}
	return err
}

func (r *resolution) answerService(ctx context.Context) error {
	q := r.query()
	if r.qtype == dns.TypeTXT {
		q = r.wholeQuery()
	}
	node, err := r.lookup(ctx, q)
	if err != nil {
		return err
	}
	var offers uint16
	for i := range node.Endpoints {
		e := &node.Endpoints[i]
		if service, ok := e.Service(r.Service); ok {
			r.addService(e, service, "", offers)
			offers++
		}
	}
	// If a scope has left out all the node's endpoints, the service may still exist on them.
	mayBeOutOfScope := len(node.Endpoints) == 0 && !r.Scope.IsZero()
	if offers == 0 && !mayBeOutOfScope {
		return query.ErrNotFound
	}
	return nil
}

// zoneForNames returns the zone of the names that a PTR or SRV record points to.
func (r *resolution) zoneForNames() qname.Zone {
	if r.zone.IsReverse() {
		return r.hostZone
	}
	return r.zone
}
