package record

import "github.com/ibarp/coredns-ibarp/hw"

const pathFormat = "v=ibpath1"

// A Path is the subnet administrator's path from a port of the server's host to
// one endpoint of a node.
type Path struct {
	hw.Path
	// Port is the local port that the path starts from.
	Port hw.PortID
	// Pref is the rank among the paths to the node, from 0 for the best.
	Pref uint16
	// Stale is set if the subnet administrator has not confirmed the path lately.
	Stale bool
	// Derived is set if the path is a copy of the path to a similar endpoint, with the destination replaced.
	Derived bool
}

// AppendTXT appends the record's text, which is at most [MaxTXTLen] bytes for
// any path that a subnet administrator can give.
func (p *Path) AppendTXT(b []byte) []byte {
	// The fields after the device are written first, to learn how much room is left for its name.
	var scratch [MaxTXTLen]byte
	tail := appendKnownNumber(scratch[:0], "port", p.Port.Number)
	tail = appendNumber(tail, "pref", p.Pref)
	tail = appendFlag(tail, "stale", p.Stale)

	limit := len(b) + MaxTXTLen
	b = append(b, pathFormat...)
	b = appendGID(b, "sgid", p.SGID)
	b = appendGID(b, "dgid", p.DGID)
	b = appendKnownNumber(b, "slid", p.SLID)
	b = appendKnownNumber(b, "dlid", p.DLID)
	b = appendPKey(b, p.PKey)
	b = appendNumber(b, "sl", p.SL)
	b = appendKnownNumber(b, "mtu", p.MTU)
	b = appendRate(b, p.Rate)
	b = appendNumber(b, "life", p.Lifetime)
	b = appendNumber(b, "tclass", p.TrafficClass)
	b = appendNumber(b, "flow", p.FlowLabel)
	b = appendNumber(b, "hop", p.HopLimit)
	b = appendName(b, "dev", p.Port.Device, limit-len(tail))
	b = append(b, tail...)
	return ifItFits(appendFlag(b, "derived", p.Derived), b, limit)
}

func (p Path) String() string { return string(p.AppendTXT(nil)) }

// ParsePath reads the text of a path record.
func ParsePath(txt string) (Path, error) {
	var p Path
	if err := parseFields(txt, pathFormat, p.set); err != nil {
		return Path{}, err
	}
	if p.DGID.IsZero() {
		return Path{}, errMissing(pathFormat, "dgid")
	}
	return p, nil
}

func (p *Path) set(key, value string) (err error) {
	switch key {
	case "sgid":
		p.SGID, err = hw.ParseGID(value)
	case "dgid":
		p.DGID, err = hw.ParseGID(value)
	case "slid":
		p.SLID, err = hw.ParseLID(value)
	case "dlid":
		p.DLID, err = hw.ParseLID(value)
	case "pkey":
		p.PKey, err = hw.ParsePKey(value)
	case "sl":
		p.SL, err = parseNumber[uint8](value)
	case "mtu":
		p.MTU, err = parseNumber[hw.MTU](value)
	case "rate":
		p.Rate, err = hw.ParseRate(value)
	case "life":
		p.Lifetime, err = parseNumber[uint8](value)
	case "tclass":
		p.TrafficClass, err = parseNumber[uint8](value)
	case "flow":
		p.FlowLabel, err = parseNumber[uint32](value)
	case "hop":
		p.HopLimit, err = parseNumber[uint8](value)
	case "dev":
		p.Port.Device, err = parseName(value)
	case "port":
		p.Port.Number, err = parseNumber[uint8](value)
	case "pref":
		p.Pref, err = parseNumber[uint16](value)
	case "stale":
		p.Stale = value != "0"
	case "derived":
		p.Derived = value != "0"
	}
	return err
}
