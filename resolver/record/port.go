package record

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

const portFormat = "v=ibport1"

// A NodeType says what a port belongs to. It is empty for a host's adapter.
type NodeType string

// The types of node that are not hosts. A later version may add more.
const (
	Switch NodeType = "switch"
	Router NodeType = "router"
)

const maxTypeField = len(" type=") + 16

// A Port is one port of a node, whether it is up or down.
type Port struct {
	// Type is empty for a host's port.
	Type NodeType `json:"type,omitempty"`
	// Node is the name of the port's host. If Type is set, it names the switch or router, and is no host name.
	Node string `json:"node,omitempty"`
	// GID is unknown only for a legacy port that has never answered for its IP.
	GID hw.GID     `json:"gid,omitzero"`
	IP  netip.Addr `json:"ip,omitzero"`
	// LID is the last LID that the port is known to have had.
	LID hw.LID `json:"lid,omitzero"`
	// Device and Number are what the port's own host calls it.
	Device string  `json:"rdev,omitempty"`
	Number uint8   `json:"rport,omitzero"`
	Rate   hw.Rate `json:"rate_mbps,omitzero"`
	// Via is a local interface that reaches the port.
	Via string `json:"via,omitempty"`
	// Lost is set if this host cannot reach the port. Dead is set too if the port is known to be down.
	Lost bool `json:"lost"`
	Dead bool `json:"dead"`
	// Partial is set in the answer for a LID if an SA was silent, so that another port may have the LID too.
	Partial bool `json:"partial,omitempty"`

	// Peer is the GUID at the other end of the port's cable, if the server's inventory has that cable.
	// PeerNumber is the number of the port there, and PeerNode names its switch or host.
	Peer       hw.GUID `json:"peer,omitzero"`
	PeerNumber uint8   `json:"peer_port,omitzero"`
	PeerNode   string  `json:"peer_node,omitempty"`
}

// AppendTXT appends the record's text, which is at most [MaxTXTLen] bytes.
func (p *Port) AppendTXT(b []byte) []byte {
	limit := len(b) + MaxTXTLen
	b = append(b, portFormat...)
	b = appendGID(b, "gid", p.GID)
	b = appendKnownNumber(b, "lid", p.LID)
	b = appendIPs(b, []netip.Addr{p.IP}, limit)
	b = appendName(b, "type", string(p.Type), len(b)+maxTypeField)
	b = appendFlag(b, "lost", p.Lost)
	b = appendFlag(b, "dead", p.Dead)
	b = appendFlag(b, "partial", p.Partial)
	b = appendVia(b, p.Via)
	b = appendName(b, "node", p.Node, limit)
	b = appendRemotePort(b, p.Device, p.Number, p.Rate, limit)
	return p.appendPeer(b, limit)
}

// appendPeer gives the peer's GUID and port together or not at all, and then its name if that fits too.
func (p *Port) appendPeer(b []byte, limit int) []byte {
	if p.Peer == 0 {
		return b
	}
	longer := p.Peer.AppendTo(appendKey(b, "peer"))
	longer = appendKnownNumber(longer, "peerport", p.PeerNumber)
	if len(longer) > limit {
		return b
	}
	return appendName(longer, "peernode", p.PeerNode, limit)
}

func (p Port) String() string { return string(p.AppendTXT(nil)) }

// ParsePort reads the text of a port record.
func ParsePort(txt string) (Port, error) {
	var p Port
	if err := parseFields(txt, portFormat, p.set); err != nil {
		return Port{}, err
	}
	if p.GID.IsZero() && !p.IP.IsValid() {
		return Port{}, errMissing(portFormat, "gid or ip")
	}
	return p, nil
}

func (p *Port) set(key, value string) (err error) {
	switch key {
	case "type":
		value, err = parseName(value)
		p.Type = NodeType(value)
	case "node":
		p.Node, err = parseName(value)
	case "gid":
		p.GID, err = hw.ParseGID(value)
	case "lid":
		p.LID, err = hw.ParseLID(value)
	case "rdev":
		p.Device, err = parseName(value)
	case "rport":
		p.Number, err = parseNumber[uint8](value)
	case "rate":
		p.Rate, err = hw.ParseRate(value)
	case "via":
		p.Via, err = parseName(value)
	case "ip":
		p.IP, err = parseIP(value)
	case "peer":
		p.Peer, err = hw.ParseGUID(value)
	case "peerport":
		p.PeerNumber, err = parseNumber[uint8](value)
	case "peernode":
		p.PeerNode, err = parseName(value)
	case "dead":
		p.Dead = value == "1"
	case "partial":
		p.Partial = value == "1"
	case "lost":
		p.Lost = value == "1"
	}
	return err
}
