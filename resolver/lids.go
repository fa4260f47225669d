package resolver

import (
	"context"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// Holders returns the ports that have a LID, or had it last, each with the name that has most
// authority for its node, if any. Separate rails repeat LIDs, so there can be several.
func (r *Resolver) Holders(ctx context.Context, lid hw.LID, scope ibarp.Scope) ([]ibarp.Holder, error) {
	s := r.newSearch(ibarp.Target{}, Options{LID: lid, Scope: scope}, nil)
	holders, err := s.holders(ctx)
	for i := range holders {
		h := &holders[i]
		if h.Name != "" || r.engine == nil || h.Endpoints[0].Kind != ibarp.Static || !h.Active {
			continue
		}
		var node ibarp.Node // its engine may know a name, if it has one
		if r.engine.Lookup(ctx, &ibarp.Query{Group: groupOfHolder(h)}, &node) == nil && len(node.Endpoints) > 0 {
			h.GUID, h.Name = node.GUID, r.NameOf(&node)
			if at := slices.IndexFunc(node.Endpoints, func(e ibarp.Endpoint) bool { return e.GID == h.Endpoints[0].GID }); at >= 0 {
				h.Endpoints[0] = node.Endpoints[at]
			}
		}
	}
	return holders, err
}

func (s *search) holders(ctx context.Context) (holders []ibarp.Holder, err error) {
	if err := s.checkScope(); err != nil {
		return nil, err
	}
	lid, filed := s.options.LID, s.files.PortsWith(s.options.LID)
	if s.engine != nil {
		holders, err = s.engine.Holders(ctx, lid, s.options.Scope, filed)
	} else if len(filed) == 0 {
		err = ibarp.ErrNotFound
	}
	for i := 0; s.engine == nil && i < len(filed); i++ {
		port := ibarp.Endpoint{GID: hw.NewGID(hw.DefaultPrefix, filed[i]), LID: lid, Kind: ibarp.Static}
		holders = append(holders, ibarp.Holder{Node: ibarp.Node{GUID: filed[i], Endpoints: []ibarp.Endpoint{port}}, Active: true})
	}
	for i := range holders {
		h := &holders[i]
		name, device := inventory.ParseDescription(h.Description)
		if h.Name = s.NameOf(&h.Node); h.Name == "" && h.Endpoints[0].Kind != ibarp.Aware {
			h.Name = name
		}
		if port := &h.Endpoints[0].Device; port.Device == "" {
			port.Device = device
		}
	}
	return holders, err
}

// runForLID gives nothing for a LID that is several nodes', since any one could be the wrong one.
func (s *search) runForLID(ctx context.Context) error {
	holders, err := s.holders(ctx)
	if err != nil {
		return err
	}
	h, ok := soleHolder(holders)
	if !ok {
		return nil
	}
	s.target = ibarp.Target{GUID: h.Endpoints[0].GID.GUID()}
	if h.Endpoints[0].Kind == ibarp.Static && s.files.ByPort(s.target.GUID) == nil && !s.answersByName(ctx, h) {
		return s.askForMachine(ctx, machine{Group: groupOfHolder(h)})
	}
	return s.runForTarget(ctx)
}

// answersByName asks for the IPs that are configured for the name in a port's description.
// A description can be anything, so they count only if that port answers for one.
func (s *search) answersByName(ctx context.Context, h *ibarp.Holder) bool {
	machines, _ := s.machinesNamed(ctx, h.Name)
	if s.engine == nil || len(machines) != 1 {
		return false
	}
	var node ibarp.Node
	q := ibarp.Query{Group: ibarp.Group{IPs: machines[0].IPs}, Deadline: s.deadline.Add(-searchTime / 2)}
	return s.engine.Lookup(ctx, &q, &node) == nil && slices.ContainsFunc(node.Endpoints, func(e ibarp.Endpoint) bool { return e.GID.GUID() == s.target.GUID })
}

// soleHolder lets a port that has the LID now outweigh those that had it.
func soleHolder(holders []ibarp.Holder) (*ibarp.Holder, bool) {
	sole := &holders[max(0, slices.IndexFunc(holders, func(h ibarp.Holder) bool { return h.Active }))]
	return sole, !slices.ContainsFunc(holders, func(h ibarp.Holder) bool {
		return h.Active == sole.Active && h.GUID != sole.GUID && (h.Name == "" || h.Name != sole.Name)
	})
}

// groupOfHolder stands for a host of which only the SA has told.
func groupOfHolder(h *ibarp.Holder) ibarp.Group {
	port := h.Endpoints[0].GID.GUID()
	return ibarp.Group{GUID: port, Ports: []hw.GUID{port}, Endpoints: h.Endpoints[:1]}
}
