package api

import (
	"fmt"
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
)

// Takeover says where each of a host's IPs is, and where it could go.
type Takeover struct {
	On  bool    `json:"on"`
	IPs []OwnIP `json:"ips"`
	// Excluded names the interfaces on which the Corefile allows no copy.
	Excluded []string `json:"excluded,omitempty"`
}

// An IPState says what takeover has done with an IP.
type IPState string

// An IP is moving while other hosts are asked whether they have it, and contested if one has.
const (
	IPHome       IPState = "home"
	IPMoving     IPState = "moving"
	IPMoved      IPState = "moved"
	IPStranded   IPState = "stranded"
	IPContested  IPState = "contested"
	IPUnanswered IPState = "unanswered"
)

// An OwnIP is one that the administrator gave to an interface.
type OwnIP struct {
	IP        netip.Addr `json:"ip"`
	Interface string     `json:"interface"`
	State     IPState    `json:"state"`
	MovedTo   string     `json:"moved_to,omitempty"`
	Rival     hw.GID     `json:"rival,omitzero"`
	// StandIns are the working interfaces of other ports in its subnet and partition.
	StandIns []string `json:"stand_ins,omitempty"`
	// LeftWithCarrier is set if the IP has been seen to leave its interface when the carrier went.
	LeftWithCarrier bool `json:"left_with_carrier,omitempty"`
}

func (ip OwnIP) String() string {
	subject := fmt.Sprintf("%v of %s", ip.IP, ip.Interface)
	switch ip.State {
	case IPHome:
		return subject + " is home"
	case IPMoved:
		return subject + " has moved to " + ip.MovedTo
	case IPStranded:
		return subject + " cannot move: no working port that is known to be in its subnet and partition can take it"
	case IPUnanswered:
		return subject + " would not move, since the kernel ignores ARP for it"
	case IPContested:
		return fmt.Sprintf("%s stays down: another host answers for it, from %v", subject, ip.Rival)
	}
	return subject + " is " + string(ip.State)
}
