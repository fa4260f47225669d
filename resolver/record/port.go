package record

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

const portFormat = "v=ibport1"

// A Port is one port of a node, whether or not it lives.
type Port struct {
	// Node is its host's name.
	Node string `json:"node,omitempty"`
	// GID is unknown only for a legacy port that has never answered for its IP.
	GID hw.GID     `json:"gid,omitzero"`
	IP  netip.Addr `json:"ip,omitzero"`
	// LID is the last that it is known to have had.
	LID hw.LID `json:"lid,omitzero"`
	// Device and Number are what its own host calls it.
	Device string  `json:"rdev,omitempty"`
	Number uint8   `json:"rport,omitzero"`
	Rate   hw.Rate `json:"rate_mbps,omitzero"`
	// Via is a local interface whose port reaches it.
	Via string `json:"via,omitempty"`
	// Lost is set if it is out of this host's reach, and Dead too if it is known to be down.
	Lost bool `json:"lost"`
	Dead bool `json:"dead"`
	// Partial is set, for a LID, if another port may have it on a subnet whose SA is silent.
	Partial bool `json:"partial,omitempty"`
}

// AppendTXT appends the record's text, which is at most [MaxTXTLen] bytes.
func (p *Port) AppendTXT(b []byte) []byte {
	limit := len(b) + MaxTXTLen
	b = append(b, portFormat...)
	b = appendGID(b, "gid", p.GID)
	b = appendKnownNumber(b, "lid", p.LID)
	b = appendIPs(b, []netip.Addr{p.IP}, MaxTXTLen)
	b = appendFlag(appendFlag(appendFlag(b, "lost", p.Lost), "dead", p.Dead), "partial", p.Partial)
	b = appendName(b, "via", p.Via, viaRoom)
	b = appendName(b, "node", p.Node, limit-len(b))
	return appendRemote(b, p.Device, p.Number, p.Rate, limit)
}

func appendFlag(b []byte, key string, set bool) []byte {
	if set {
		return append(appendKey(b, key), '1')
	}
	return b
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
	case "dead":
		p.Dead = value == "1"
	case "partial":
		p.Partial = value == "1"
	case "lost":
		p.Lost = value == "1"
	}
	return err
}
