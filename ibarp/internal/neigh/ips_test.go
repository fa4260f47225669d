package neigh

import (
	"slices"
	"testing"
	"time"
)

func TestIPsThatARecordLacks(t *testing.T) {
	proxies := func(more ...step) []step { return slices.Concat([]step{one.speaks, arp(0x10, 9), use(9)}, more) }
	due := checkIP(9)
	tell(t, []story{
		{"it outlasts a new record", proxies(one.next(up(0x10, 1)).speaks), proxying},
		{"which does not answer for it", proxies(due, one.speaks), proxying + " ask:ip:.9"},
		{"its kernel does", proxies(due, arp(0x10, 9)), proxying},
		{"or else it goes alone", proxies(due, silence), oneHeld},
		{"it yields to another's record", proxies(node(0xb0, "b", up(0x30, 9)).speaks), oneHeld + " b0=b(30 aware [.9])"},
		{"and to a sibling's place in its own", proxies(one.next(up(0x10, 1), up(0x20, 9)).speaks), "a0=a(10 aware [.1], 20 aware [.9])"},
		{"a kernel's claim has it checked", proxies(arp(0x30, 9)), "30=(30 legacy [] stale) " + proxying + " ask:ip:.9"},
		{"and an answer keeps it", proxies(arp(0x30, 9), arp(0x10, 9), wait(time.Second)), "30=(30 legacy [] stale) " + proxying + " conflict:ip"},
	})
}
