package hw

import (
	"net/netip"
	"time"
)

// A Copy is an IP of a failed interface that takeover has added to another interface.
type Copy struct {
	// On is the interface that holds the copy.
	On     InterfaceID
	Prefix netip.Prefix
}

// CopyLifetime is how long the kernel keeps a Copy that nobody renews.
const CopyLifetime = 30 * time.Second
