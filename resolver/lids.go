package resolver

import (
	"cmp"
	"context"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/view"
	"github.com/ibarp/coredns-ibarp/resolver/inventory"
)

// A lidSearch is a search whose target is a LID.
type lidSearch struct{ *search }

// LIDHolders returns the ports that have the query's LID, or had it last. Separate rails repeat LIDs, so
// there can be several. Each has the name with the most authority for its node, if there is one.
func (r *Resolver) LIDHolders(ctx context.Context, q query.Query, lease *view.Lease) (query.LIDAnswer, error) {
	s := lidSearch{r.newSearch(q, lease)}
	if err := r.CheckScope(q.Scope); err != nil {
		return query.LIDAnswer{}, err
	}
	answer, err := s.lidHolders(ctx)
	for i := range answer.Holders {
		h := &answer.Holders[i]
		isNamelessHost := h.Name == "" && h.IsHost() && h.Endpoint.Kind == query.Static
		if isNamelessHost && h.Active && r.engine != nil {
			s.askHolderItself(ctx, h)
		}
	}
	return answer, err
}

// askHolderItself asks a port that only the SA has told of. If it has an engine, that knows its name.
func (s lidSearch) askHolderItself(ctx context.Context, h *query.LIDHolder) {
	q := query.Query{Host: machineOfHolder(h).Host, Asker: s.query.Asker, Deadline: s.query.Deadline}
	node, err := s.engine.Lookup(ctx, q, s.lease)
	if err != nil || len(node.Endpoints) == 0 {
		return
	}
	h.GUID = node.GUID
	h.Name = s.NameOf(node)
	for _, e := range node.Endpoints {
		if e.GID == h.Endpoint.GID {
			h.Endpoint = e
			return
		}
	}
}

func (s lidSearch) lidHolders(ctx context.Context) (query.LIDAnswer, error) {
	answer, err := s.unnamedLIDHolders(ctx)
	answer, err = s.addSwitchesInFiles(answer, err)
	for i := range answer.Holders {
		s.nameHolder(&answer.Holders[i])
	}
	return answer, err
}

// unnamedLIDHolders adds the ports to which the files give the LID, if some subnet has no port that has it now.
func (s lidSearch) unnamedLIDHolders(ctx context.Context) (query.LIDAnswer, error) {
	lid := s.query.Target.LID
	filed := s.files.PortsWith(lid)
	if s.engine == nil {
		return holdersInFiles(lid, filed)
	}
	answer, err := s.engine.LIDHolders(ctx, s.query, s.lease)
	filed = filter(filed, func(port hw.GUID) bool { return !answer.Has(port) })
	if !answer.Vacant || len(filed) == 0 {
		return answer, err
	}
	former, formerErr := s.engine.FormerHolders(ctx, s.query, s.lease, filed)
	answer.Holders = append(answer.Holders, former...)
	if len(answer.Holders) == 0 {
		return answer, cmp.Or(formerErr, err)
	}
	return answer, formerErr
}

func holdersInFiles(lid hw.LID, ports []hw.GUID) (query.LIDAnswer, error) {
	var answer query.LIDAnswer
	if len(ports) == 0 {
		return answer, query.ErrNotFound
	}
	for _, port := range ports {
		endpoint := query.Endpoint{GID: hw.NewGID(hw.DefaultPrefix, port), LID: lid, Kind: query.Static}
		answer.Holders = append(answer.Holders, query.LIDHolder{GUID: port, Endpoint: endpoint, Active: true})
	}
	return answer, nil
}

// nameHolder falls back on the adapter's description for a host that has no engine. A switch has only its description.
func (s *sources) nameHolder(h *query.LIDHolder) {
	if !h.IsHost() {
		h.Name = inventory.SwitchName(h.Description)
		return
	}
	describedName, describedDevice := inventory.ParseDescription(h.Description)
	h.Name = s.NameOf(query.Answer{GUID: h.GUID, Name: h.Name, Endpoints: []query.Endpoint{h.Endpoint}})
	if h.Name == "" && h.Endpoint.Kind != query.Aware {
		h.Name = describedName
	}
	h.Endpoint.Device.Device = cmp.Or(h.Endpoint.Device.Device, describedDevice)
}

// lookupLID gives no endpoint for a LID that is several nodes', since any one could be the wrong one.
func (s lidSearch) lookupLID(ctx context.Context) (query.Answer, error) {
	answer, err := s.lidHolders(ctx)
	if err != nil {
		return query.Answer{}, err
	}
	h := soleHolder(answer.Holders)
	if h == nil || !h.IsHost() {
		return query.Answer{}, nil
	}
	port := h.Endpoint.Port()
	s.query.Target = query.Target{GUID: port}
	isUnknown := h.Endpoint.Kind == query.Static && s.files.ByPort(port) == nil
	if isUnknown && !s.answersByName(ctx, h) {
		return s.lookupMachine(ctx, machineOfHolder(h))
	}
	return s.lookupHost(ctx)
}

// answersByName asks for the IPs that are configured for the name in a port's description.
// A description can be anything, so they count only if that port answers for one.
func (s lidSearch) answersByName(ctx context.Context, h *query.LIDHolder) bool {
	machines, _ := s.machinesNamed(ctx, h.Name)
	if s.engine == nil || len(machines) != 1 {
		return false
	}
	endpoints := s.peek(ctx, machines[0].IPs, query.Scope{}, s.query.Deadline.Add(-searchTime/2))
	return slices.Contains(portsOf(endpoints), h.Endpoint.Port())
}

// soleHolder returns a holder of the one node that has a LID, or nil if several have it.
// A port that has the LID now outweighs those that had it.
func soleHolder(holders []query.LIDHolder) *query.LIDHolder {
	sole := &holders[0]
	if i := slices.IndexFunc(holders, func(h query.LIDHolder) bool { return h.Active }); i >= 0 {
		sole = &holders[i]
	}
	for _, h := range holders {
		isSameNode := h.GUID == sole.GUID || h.Name != "" && h.Name == sole.Name
		if h.Active == sole.Active && !isSameNode {
			return nil
		}
	}
	return sole
}

// machineOfHolder stands for a host of which only the SA has told.
func machineOfHolder(h *query.LIDHolder) machine {
	port := h.Endpoint.Port()
	return machine{Host: query.Host{GUID: port, Ports: []hw.GUID{port}}, filed: []query.Endpoint{h.Endpoint}}
}
