package record

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

const addressFormat = "v=ib1"

// An Address describes one live IPoIB interface of a node, or an active port whose interfaces are all down.
type Address struct {
	// GUID identifies the node. It is the same in the records of all the node's ports.
	GUID hw.GUID `json:"guid,omitzero"`
	// GID is unknown only in a static record, which then has an IP.
	GID hw.GID `json:"gid,omitzero"`
	LID hw.LID `json:"lid,omitzero"`
	// QPN is IPoIB's own datagram queue pair. An application's queue pair is in a [Service].
	QPN  hw.QPN  `json:"qpn,omitzero"`
	PKey hw.PKey `json:"pkey,omitzero"`
	// IPs starts with the IP that was asked for. A record holds as many as fit.
	IPs []netip.Addr `json:"ips,omitempty"`
	// Via is the server's best interface for reaching this endpoint.
	Via string `json:"via,omitempty"`
	// Pref is the rank among the node's endpoints, from 0 for the best.
	Pref uint16 `json:"pref"`
	Kind Kind   `json:"kind,omitzero"`

	// A TXT record has the fields below only if they fit.

	// Device and Port are what the node itself calls this port.
	Device string  `json:"rdev,omitempty"`
	Port   uint8   `json:"rport,omitzero"`
	Rate   hw.Rate `json:"rate_mbps,omitzero"`
	// Source is the local IP to bind so that a connection leaves by Via.
	Source netip.Addr `json:"src,omitzero"`
}

// AppendTXT appends the record's text, which is at most [MaxTXTLen] bytes.
func (a *Address) AppendTXT(b []byte) []byte {
	// The fields after the IPs are written first, to learn how much room is left for the IPs.
	var scratch [MaxTXTLen]byte
	tail := appendVia(scratch[:0], a.Via)
	tail = appendNumber(tail, "pref", a.Pref)
	if a.Kind.known() {
		tail = append(appendKey(tail, "kind"), a.Kind.String()...)
	}

	limit := len(b) + MaxTXTLen
	b = append(b, addressFormat...)
	if a.GUID != 0 {
		b = a.GUID.AppendTo(appendKey(b, "guid"))
	}
	b = appendGID(b, "gid", a.GID)
	b = appendKnownNumber(b, "lid", a.LID)
	b = appendQPN(b, a.QPN)
	b = appendPKey(b, a.PKey)
	b = appendIPs(b, a.IPs, limit-len(tail))
	b = append(b, tail...)
	b = appendRemotePort(b, a.Device, a.Port, a.Rate, limit)
	return appendSource(b, a.Source, limit)
}

func (a Address) String() string { return string(a.AppendTXT(nil)) }

// ParseAddress reads the text of an address record.
func ParseAddress(txt string) (Address, error) {
	var a Address
	if err := parseFields(txt, addressFormat, a.set); err != nil {
		return Address{}, err
	}
	if a.GID.IsZero() && len(a.IPs) == 0 {
		return Address{}, errMissing(addressFormat, "gid or ip")
	}
	return a, nil
}

func (a *Address) set(key, value string) (err error) {
	switch key {
	case "guid":
		a.GUID, err = hw.ParseGUID(value)
	case "gid":
		a.GID, err = hw.ParseGID(value)
	case "lid":
		a.LID, err = hw.ParseLID(value)
	case "qpn":
		a.QPN, err = hw.ParseQPN(value)
	case "pkey":
		a.PKey, err = hw.ParsePKey(value)
	case "ip":
		a.IPs, err = parseIPs(value)
	case "via":
		a.Via, err = parseName(value)
	case "pref":
		a.Pref, err = parseNumber[uint16](value)
	case "rdev":
		a.Device, err = parseName(value)
	case "rport":
		a.Port, err = parseNumber[uint8](value)
	case "rate":
		a.Rate, err = hw.ParseRate(value)
	case "src":
		a.Source, err = parseIP(value)
	case "kind":
		err = a.Kind.UnmarshalText([]byte(value))
	}
	return err
}
