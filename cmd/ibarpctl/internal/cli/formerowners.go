package cli

import (
	"context"
	"slices"
	"time"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/explain"
	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/past"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// maxEarlierOwners keeps a note short where an ID has changed hands often.
const maxEarlierOwners = 3

// A timeline adds what the history knows to the owners that an ID has now.
type timeline struct {
	events  []api.Event
	tenures *past.Tenures
	// at is zero unless the user has asked for the owners at one time.
	at time.Time
	// hasSocket is set if the control socket answers, and belongs to the server that is asked.
	hasSocket bool
}

// loadTimeline reads the history. Without --at, a log can be explained without it.
func (a *app) loadTimeline(ctx context.Context, at time.Time) (*timeline, error) {
	// The control socket need not be that of the server that --server names.
	isOtherServer := a.server != "" && a.Socket == ""
	if isOtherServer && at.IsZero() {
		return &timeline{tenures: past.NewTenures(nil)}, nil
	}
	events, err := a.fetchHistory(ctx, api.Request{})
	switch {
	case err != nil && (ctx.Err() != nil || !at.IsZero()):
		return nil, err
	case api.CodeOf(err) == api.BadRequest:
		// The server takes no part in the fabric, and so has no history.
		err = nil
	case err != nil:
		a.warn("the notes name today's owners, since the history cannot be read: %v", err)
	case !at.IsZero() && len(events) > 0 && at.Before(events[0].Time):
		a.warn("the history starts only at %s", past.Format(events[0].Time))
	}
	return &timeline{events: events, tenures: past.NewTenures(events), at: at, hasSocket: err == nil}, nil
}

// owners takes the ports that have an ID now.
func (t *timeline) owners(id explain.ID, now []record.Port) explain.Owners {
	if id.Port != 0 {
		return explain.Owners{Ports: now} // The history has nothing on cables.
	}
	if t.at.IsZero() {
		return explain.Owners{Ports: now, Earlier: t.earlierOwners(id, now)}
	}

	var owners explain.Owners
	for _, port := range t.tenures.At(t.keyOf(id), t.at) {
		owners.Ports = append(owners.Ports, asRecord(id, port))
	}
	for _, port := range now {
		if t.mayHaveOwned(id, port, owners.Ports) {
			owners.Now = append(owners.Now, port)
		}
	}
	return owners
}

// keyOf turns the forms in which a log gives a port's GUID into that GUID.
func (t *timeline) keyOf(id explain.ID) past.ID {
	guid := id.GUID
	isLinkLocal := id.IP.Is6() && id.IP.IsLinkLocalUnicast()
	if isLinkLocal {
		guid = hw.GID(id.IP.As16()).GUID()
	}
	if guid == 0 {
		return past.ID{LID: id.LID, IP: id.IP}
	}
	isKnownAsItIs := len(t.tenures.Of(past.ID{GUID: guid})) > 0
	if (isLinkLocal || id.MayBeIPv6) && !isKnownAsItIs {
		guid &^= linkLocalBit
	}
	return past.ID{GUID: guid}
}

// mayHaveOwned reports whether today's owner may have had the ID at the time, though the history does not say so.
func (t *timeline) mayHaveOwned(id explain.ID, owner record.Port, known []record.Port) bool {
	switch {
	case id.LID == 0:
		return len(known) == 0
	case slices.ContainsFunc(known, func(p record.Port) bool { return p.GID.GUID() == owner.GID.GUID() }):
		return false
	}
	return !t.tenures.HadOtherLID(owner.GID.GUID(), id.LID, t.at)
}

// earlierOwners returns those who have had an ID and do not have it now, newest first.
func (t *timeline) earlierOwners(id explain.ID, now []record.Port) []explain.EarlierOwner {
	var earlier []explain.EarlierOwner
	named := slices.Clone(now)
	for _, tenure := range t.tenures.Of(t.keyOf(id)) {
		port := asRecord(id, tenure.Port)
		isNamed := slices.ContainsFunc(named, func(other record.Port) bool { return isSameOwner(id, port, other) })
		if !isNamed && len(earlier) < maxEarlierOwners {
			named = append(named, port)
			earlier = append(earlier, explain.EarlierOwner{Port: port, Until: tenure.Until})
		}
	}
	return earlier
}

// isSameOwner compares ports for a LID, and hosts for a GUID or an IP.
func isSameOwner(id explain.ID, a, b record.Port) bool {
	namesAgree := a.Node == b.Node || a.Node == "" || b.Node == ""
	if id.LID != 0 {
		return namesAgree && a.GID.GUID() == b.GID.GUID()
	}
	return namesAgree
}

// asRecord describes a port of the history as the server describes today's owner of that kind of ID.
func asRecord(id explain.ID, port past.Port) record.Port {
	gid := hw.NewGID(hw.DefaultPrefix, port.GUID)
	if id.IP.IsValid() {
		return record.Port{Node: port.Name, GID: gid, IP: id.IP}
	}
	return record.Port{Node: port.Name, GID: gid, LID: id.LID, Device: port.Device, Number: port.Number}
}
