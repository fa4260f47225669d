package takeover

import (
	"fmt"
	"log/slog"
	"net/netip"
)

// A changeLog logs each change of an IP's state.
type changeLog struct {
	log *slog.Logger
	// logged holds the state of each IP as the log last gave it. An IP that is not listed is at home.
	logged map[ipOnInterface]IPStatus
}

type ipOnInterface struct {
	ip   netip.Addr
	name string
}

func (c *changeLog) update(status Status) {
	logged := map[ipOnInterface]IPStatus{}
	for _, ip := range status.IPs {
		id := ipOnInterface{ip.IP, ip.Interface}
		old, ok := c.logged[id]
		if !ok {
			old = IPStatus{State: Home}
		}
		unchanged := ip.State == old.State && ip.MovedTo == old.MovedTo
		// Moving lasts only a moment, so the log waits for its outcome.
		if unchanged || ip.State == Moving {
			logged[id] = old
			continue
		}
		logged[id] = ip
		if ip.State == Home {
			c.log.Info(logLine(ip))
		} else {
			c.log.Warn(logLine(ip))
		}
	}

	for id, old := range c.logged {
		if _, listed := logged[id]; !listed && old.State == Moved {
			c.log.Info(fmt.Sprintf("takeover: %v of %s is no longer configured to move, so its copy is removed", id.ip, id.name))
		}
	}
	c.logged = logged
}

func logLine(ip IPStatus) string {
	subject := fmt.Sprintf("takeover: %v of %s", ip.IP, ip.Interface)
	switch ip.State {
	case Moved:
		return subject + " has moved to " + ip.MovedTo
	case Stranded:
		return subject + " cannot move: no working port that is known to be in its subnet and partition can take it"
	case Contested:
		return subject + " stays down: another host answers for it, from " + ip.Rival.String()
	case Unanswered:
		return subject + " would not move, since the kernel ignores ARP for it"
	default:
		return subject + " is " + string(ip.State)
	}
}
