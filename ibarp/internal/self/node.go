// Package self owns what the engine knows of its own node: its identity, its links and
// their subnets, its services, and the records that describe them. It knows nothing of peers.
package self

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/wire"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Node is this host. Other packages read its fields, and only its methods change them.
type Node struct {
	GUID        hw.GUID
	Name        string
	Incarnation wire.Incarnation
	Sequence    wire.Sequence
	// ClaimedAt is when the node took its name and its GUID.
	ClaimedAt mono.Time
	Links     Links
	Subnets   Subnets
	// Adverts holds this node's record for each partition.
	Adverts  map[hw.PKey]*Advert
	Services []*Publication

	random         *rand.Rand
	configuredGUID hw.GUID
	listeners      Listeners
	// isGuest is set for a container that has only child interfaces of its host's ports.
	isGuest bool
	// holders has the links that have each of our IPs.
	holders map[netip.Addr]Links
	// healths has the SA of each port. All the links on a port share it.
	// cables outlasts the links, since an adapter may come back.
	cables   map[hw.GUID]*cable
	healths  map[portKey]*sahealth.Health
	lastLink LinkID
	// warnedOfFlux is set once an AnswersARP change has been listed.
	warnedOfFlux bool
	changes      []Change
}

// New returns a node with no links.
func New(random *rand.Rand) *Node { return &Node{random: random} }

// A Change is something that has happened to a link.
type Change struct {
	Kind ChangeKind
	Link *Link
}

// A ChangeKind says what has happened.
type ChangeKind uint8

const (
	// LinkUp means that the link has come up.
	LinkUp ChangeKind = iota
	// LinkDown means that the link has gone down, but is still there.
	LinkDown
	// LinkGone means that the interface is gone, or has another port or partition and so is a new Link.
	LinkGone
	// Readdressed means that the link's IP subnets have changed.
	Readdressed
	// NewLID means that a link which stayed up has another LID.
	NewLID
	// NewOrigin means that the port has another LID, LMC or SM. All its paths rest on those.
	NewOrigin
	// Reregistered means that an SM has asked the port to register again.
	Reregistered
	// NewRecord means that our record in the link's partition has changed.
	NewRecord
	// NewCopies means that the link holds other IPs for failed links than before.
	NewCopies
	// IgnoresARP means that the kernel ignores ARP for some of the link's IPs, which are so not advertised.
	IgnoresARP
	// AnswersARP means that the kernel answers on the link for its siblings' IPs. It is listed once.
	AnswersARP
	// TooLarge means that our record in the link's partition leaves addresses out.
	TooLarge
)

func (n *Node) note(kind ChangeKind, l *Link) { n.changes = append(n.changes, Change{kind, l}) }

// commit rebuilds the records, and returns all changes since it last did.
func (n *Node) commit() []Change {
	if n.GUID == 0 {
		n.chooseGUID()
	}
	n.rebuildAdverts()
	changes := n.changes
	n.changes = nil
	return changes
}

// HasLinks reports whether the node has any link, up or down.
func (n *Node) HasLinks() bool { return len(n.Links) > 0 }

// Configure sets the node's name, and its GUID unless that is zero. Another GUID
// makes it another node.
func (n *Node) Configure(now mono.Time, name string, guid hw.GUID) []Change {
	if !query.ValidName(name) {
		name = ""
	}
	if n.ClaimedAt == 0 || name != n.Name || guid != n.configuredGUID {
		n.ClaimedAt = now
	}
	n.Name = name
	if guid != n.configuredGUID {
		n.configuredGUID = guid
		n.GUID = 0
	}
	return n.commit()
}

// Holder returns the link of a partition that has an IP, or nil. It prefers a link that is up.
func (n *Node) Holder(ip netip.Addr, partition hw.PKey) *Link {
	var down *Link
	for _, l := range n.holders[ip] {
		if !l.In(partition) {
			continue
		}
		if l.Up() {
			return l
		}
		down = l
	}
	return down
}

// IsAskedFor reports whether a question that was heard in a partition means this node.
func (n *Node) IsAskedFor(q query.Target, partition hw.PKey) bool {
	switch {
	case q.IP.IsValid():
		return n.Holder(q.IP, partition) != nil
	case q.Pool != "":
		return slices.ContainsFunc(n.Links, func(l *Link) bool { return l.In(partition) && l.serves(q.Pool) })
	case q.GUID != 0:
		isOurPort := slices.ContainsFunc(n.Links, func(l *Link) bool { return l.In(partition) && l.PortGUID() == q.GUID })
		return isOurPort || q.GUID == n.GUID
	}
	return q.Name == n.Name
}
