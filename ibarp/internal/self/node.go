// Package self owns what the engine knows of its own node: its identity, links
// and services, and the record that describes them. It knows nothing of peers.
package self

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
)

// Why a node cannot ask the fabric.
var (
	ErrNoInterface = errors.New("no IPoIB interface")
	ErrLinkDown    = errors.New("the local link is down")
)

// A Node is this host. Its zero value has no links. Only its methods change its fields.
type Node struct {
	GUID        hw.GUID
	Name        string
	Incarnation wire.Incarnation
	Sequence    wire.Sequence
	Links       Links
	// Adverts holds this node's record for each partition.
	Adverts  map[hw.PKey]*Advert
	Services []*Publication

	configuredGUID hw.GUID
	isGuest        bool
	holders        map[netip.Addr]Links
	lastLink       LinkID
	warned         [TooLarge]bool
	changes        []Change
}

// An Advert is a record of our own, ready to send.
type Advert struct {
	record wire.Record
	Parts  []wire.Record
	// Room is the bytes of questions that fit beside the first part.
	Room int
}

// A Change is something that has happened to a Link, or else to the node.
type Change struct {
	Kind ChangeKind
	Link *Link
}

// A ChangeKind says what has happened.
type ChangeKind uint8

// The kinds of Change.
const (
	LinkUp       ChangeKind = iota
	LinkDown                // but still there
	LinkGone                // or it now has another port or partition, and so is a new Link
	Readdressed             // the link's subnets are not what they were
	NewLID                  // on a link that stayed up
	NewOrigin               // the port's LID, LMC or SM, on which all its paths rest
	Reregistered            // an SM has asked the port to register again
	NewRecord               // in the link's partition
	NewCopies               // the IPs that the link holds for failed ones
	IgnoresARP              // for some of the link's IPs, which are not advertised
	AnswersARP              // once: the link answers for its siblings' IPs
	TooLarge                // a record leaves addresses out
)

func (n *Node) note(kind ChangeKind, l *Link) { n.changes = append(n.changes, Change{kind, l}) }

func (n *Node) warnOnce(kind ChangeKind, l *Link) {
	if !n.warned[kind] {
		n.warned[kind] = true
		n.note(kind, l)
	}
}

// Usable returns why the node has nothing to say, if it has not.
func (n *Node) Usable() error {
	if len(n.Links) == 0 {
		return ErrNoInterface
	}
	return nil
}

// Configure sets the node's name, and its GUID unless that is zero. Another GUID
// makes it another node.
func (n *Node) Configure(name string, guid hw.GUID) []Change {
	n.Name = ""
	if wire.ValidName(name) {
		n.Name = name
	}
	if guid != n.configuredGUID {
		n.configuredGUID, n.GUID = guid, 0
	}
	return n.describe()
}

// Holder returns the link of a partition that has an IP, one that is up if it can, or nil.
func (n *Node) Holder(ip netip.Addr, partition hw.PKey) (holder *Link) {
	for _, l := range n.holders[ip] {
		if l.In(partition) && (holder == nil || !holder.Up()) {
			holder = l
		}
	}
	return holder
}

// IsAskedFor reports whether a question that was heard in a partition means this node.
func (n *Node) IsAskedFor(q wire.Question, partition hw.PKey) bool {
	switch {
	case q.IP.IsValid():
		return n.Holder(q.IP, partition) != nil
	case q.Service != "":
		return slices.ContainsFunc(n.Links, func(l *Link) bool {
			return l.In(partition) && slices.ContainsFunc(l.Advertised.Services, func(s wire.Service) bool { return s.Name == q.Service })
		})
	case q.GUID != 0:
		return q.GUID == n.GUID || slices.ContainsFunc(n.Links, func(l *Link) bool { return l.In(partition) && l.Addr.GID.GUID() == q.GUID })
	}
	return q.Name == n.Name
}

// describe rebuilds the records, and returns all changes since it last did.
func (n *Node) describe() (changes []Change) {
	if n.GUID == 0 {
		n.chooseGUID()
	}
	n.holders = map[netip.Addr]Links{}
	records := map[hw.PKey]*wire.Record{}
	for _, l := range n.Links {
		l.advertise(n.Links, n.servicesOn(l), l.IsBare() && !n.Links.carry(l.Addr.GID.GUID()))
		l.Advertised.Guest = n.isGuest && l.Child
		for _, ip := range slices.Concat(l.Advertised.IPs, l.Unanswered) {
			n.holders[ip] = append(n.holders[ip], l)
		}
		if records[l.Partition] == nil {
			records[l.Partition] = &wire.Record{Incarnation: n.Incarnation, Name: n.Name}
		}
		records[l.Partition].Endpoints = append(records[l.Partition].Endpoints, l.Advertised)
	}
	for _, l := range n.Links {
		port := l.Addr.GID.GUID()
		for partition, record := range records {
			if !n.Links.carry(port) && partition != l.Partition && !slices.Contains(record.DownPorts, port) {
				record.DownPorts = append(record.DownPorts, port)
			}
		}
	}
	adverts := map[hw.PKey]*Advert{}
	for _, l := range n.Links {
		if adverts[l.Partition] == nil {
			adverts[l.Partition] = n.advert(records[l.Partition], l)
		}
	}
	n.Adverts, changes, n.changes = adverts, n.changes, nil
	return changes
}

// advert returns the Advert of a link's partition, a new one if the record has changed.
func (n *Node) advert(record *wire.Record, l *Link) *Advert {
	if old := n.Adverts[l.Partition]; old != nil {
		record.Sequence = old.record.Sequence
		if reflect.DeepEqual(record, &old.record) {
			return old
		}
	}
	n.Sequence++
	record.Sequence = n.Sequence
	parts, whole := record.Split()
	n.note(NewRecord, l)
	if !whole {
		n.note(TooLarge, l)
	}
	return &Advert{record: *record, Parts: parts, Room: parts[0].Room()}
}
