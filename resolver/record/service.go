package record

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

const serviceFormat = "v=ibsvc1"

// A Service is an application's address on one endpoint of a node.
type Service struct {
	GID  hw.GID  `json:"gid"`
	LID  hw.LID  `json:"lid,omitzero"`
	PKey hw.PKey `json:"pkey,omitzero"`
	// Port is where the application listens with rdma_cm, if it does.
	Port uint16 `json:"port,omitzero"`
	// QPN and QKey belong to the application's datagram queue pair, if it has one.
	QPN  hw.QPN  `json:"qpn,omitzero"`
	QKey hw.QKey `json:"qkey,omitzero"`
	// IPs, Via and Pref are the endpoint's, as in an [Address].
	IPs  []netip.Addr `json:"ips,omitempty"`
	Via  string       `json:"via,omitempty"`
	Pref uint16       `json:"pref"`
	// Node is the name of a pool's member. A TXT record has Node and Source only if they fit.
	Node   string     `json:"node,omitempty"`
	Source netip.Addr `json:"src,omitzero"`
}

// AppendTXT appends the record's text, which is at most [MaxTXTLen] bytes.
func (s *Service) AppendTXT(b []byte) []byte {
	// The fields after the IPs are written first, to learn how much room is left for the IPs.
	var scratch [MaxTXTLen]byte
	tail := appendVia(scratch[:0], s.Via)
	tail = appendNumber(tail, "pref", s.Pref)

	limit := len(b) + MaxTXTLen
	b = append(b, serviceFormat...)
	b = appendGID(b, "gid", s.GID)
	b = appendKnownNumber(b, "lid", s.LID)
	b = appendPKey(b, s.PKey)
	b = appendKnownNumber(b, "port", s.Port)
	b = appendQPN(b, s.QPN)
	// A queue pair can have the Q_Key 0, so that value is written whenever there is a QPN.
	if s.QPN != 0 || s.QKey != 0 {
		b = s.QKey.AppendTo(appendKey(b, "qkey"))
	}
	b = appendIPs(b, s.IPs, limit-len(tail))
	b = append(b, tail...)
	b = appendName(b, "node", s.Node, limit)
	return appendSource(b, s.Source, limit)
}

func (s Service) String() string { return string(s.AppendTXT(nil)) }

// ParseService reads the text of a service record.
func ParseService(txt string) (Service, error) {
	var s Service
	err := parseFields(txt, serviceFormat, s.set)
	switch {
	case err != nil:
		return Service{}, err
	case s.GID.IsZero():
		return Service{}, errMissing(serviceFormat, "gid")
	case s.Port == 0 && s.QPN == 0:
		return Service{}, errMissing(serviceFormat, "port or qpn")
	}
	return s, nil
}

func (s *Service) set(key, value string) (err error) {
	switch key {
	case "gid":
		s.GID, err = hw.ParseGID(value)
	case "lid":
		s.LID, err = hw.ParseLID(value)
	case "pkey":
		s.PKey, err = hw.ParsePKey(value)
	case "port":
		s.Port, err = parseNumber[uint16](value)
	case "qpn":
		s.QPN, err = hw.ParseQPN(value)
	case "qkey":
		s.QKey, err = hw.ParseQKey(value)
	case "ip":
		s.IPs, err = parseIPs(value)
	case "via":
		s.Via, err = parseName(value)
	case "node":
		s.Node, err = parseName(value)
	case "src":
		s.Source, err = parseIP(value)
	case "pref":
		s.Pref, err = parseNumber[uint16](value)
	}
	return err
}
