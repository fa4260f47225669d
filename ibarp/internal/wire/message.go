package wire

import (
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A Kind is what a message is for.
type Kind uint8

// A standard announcement is a gratuitous request. A goodbye is always extended.
const (
	Request Kind = iota
	Reply
	Announcement
	Goodbye
)

func (k Kind) String() string { return [...]string{"request", "reply", "announcement", "goodbye"}[k] }

// A Message is one ARP packet.
type Message struct {
	Kind   Kind
	Sender hw.Addr
	// SenderIP is an IPv4 address. It is unset where the packet has 0.0.0.0.
	SenderIP netip.Addr
	// Questions is what a request asks for, which is never a LID. A standard request asks for one IPv4 address.
	Questions []query.Target

	// Extended is set for a message that has the fields below.
	Extended bool
	GUID     hw.GUID
	// Unprompted is set if the sender has not just heard anything. The message then does not show that the sender receives.
	Unprompted bool
	// EarlyRetry is set if a question is repeated before its rest is over. All nodes share one budget for that.
	EarlyRetry bool
	// Junior is set if the sender knows of a live node that has an older claim to its name.
	Junior bool
	// ClaimAge is how long the sender has had its name and its GUID, in whole milliseconds. It is zero if the sender does not say.
	ClaimAge time.Duration
	// Serial is the same in the copies of a request that a node sends from several ports.
	Serial uint16
	// Reports has the SM's reports that the sender passes on, oldest first.
	Reports []hw.Trap
	// Record is one part of the sender's record. Part counts from 0, and Parts is their number.
	Record      Record
	Part, Parts uint8
}

// UsableIP reports whether an IP can be a peer's address in an answer.
func UsableIP(ip netip.Addr) bool {
	if ip.Is4In6() || ip.Zone() != "" {
		return false
	}
	return ip.IsGlobalUnicast() || ip.Is4() && ip.IsLinkLocalUnicast()
}

// UsableAddr reports whether a hardware address can be an interface's.
func UsableAddr(a hw.Addr) bool {
	return !a.IsMulticast() && a.GID.GUID() != 0 && a.QPN.IsUnicast()
}
