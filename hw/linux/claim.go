package linux

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
)

// stepBackTime is ample for a server that has only come to look.
const stepBackTime = 2 * time.Second

// A claimant keeps a Host off the interfaces of another server.
//
// A server shows by its packet socket's membership of the extended group. Unlike
// a lock file or an abstract socket, that takes CAP_NET_RAW to fake, is seen from
// every container in the network namespace, and is held by every version of ibarp.
type claimant struct {
	log       *slog.Logger
	lookAgain func()

	sharedSince                       time.Time // zero while no other server is on a held interface
	standingBy, intruded, warnedBlind bool
}

// claim returns those of the found interfaces that the Host may use. The caller
// attaches to them, and then calls done.
//
// New interfaces come all together or not at all, as two servers with some each
// would be two nodes of one name. Those that are held are never given up.
func (c *claimant) claim(found []hw.Interface, attachments map[hw.InterfaceID]*attachment) (granted []hw.Interface, done func()) {
	if len(found) == 0 {
		return nil, func() {}
	}
	var held, wanted []hw.Interface
	own := make(census)
	for _, iface := range found {
		if a := attachments[iface.ID]; a != nil && a.arp.bound() {
			held, own[iface.ID] = append(held, iface), 1
		} else {
			wanted = append(wanted, iface)
		}
	}

	members := c.look()
	c.noteIntruder(members.beyond(own, held))
	taken, done := members.beyond(own, wanted), func() {}
	if len(wanted) > 0 && len(taken) == 0 {
		// Of two servers that both join and then look, at least one sees the other.
		done = reserve(wanted, own)
		if taken = c.look().beyond(own, wanted); len(taken) > 0 {
			time.AfterFunc(rand.N(settlingPoll), c.lookAgain) // both may be stepping back
		}
	}
	c.noteStandby(taken, len(wanted) > 0)
	if len(taken) > 0 {
		done()
		return held, func() {}
	}
	return found, done
}

// look finds nobody where it cannot see: a lone server must still work.
func (c *claimant) look() census {
	members, err := takeCensus()
	if err != nil && !c.warnedBlind {
		c.warnedBlind = true
		c.log.Warn("cannot tell whether a second server uses the interfaces; that takes the module af_packet_diag", "error", err)
	}
	return members
}

// beyond names the interfaces that have more members than the Host's own.
func (c census) beyond(own census, interfaces []hw.Interface) (names []string) {
	for _, iface := range interfaces {
		if c[iface.ID] > own[iface.ID] {
			names = append(names, iface.Name)
		}
	}
	return names
}

// reserve joins the interfaces' groups with a socket that hears nothing, and counts that in own.
// It reports no errors, since attaching will meet the same ones.
func reserve(interfaces []hw.Interface, own census) (release func()) {
	s, err := openRaw(unix.AF_PACKET, 0, func(conn *socket.Conn) error {
		for _, iface := range interfaces {
			if join(conn, iface.ID, hw.ExtendedGroup(iface.Broadcast)) == nil {
				own[iface.ID]++
			}
		}
		return nil
	})
	if err != nil {
		return func() {}
	}
	return s.close
}

func (c *claimant) noteStandby(taken []string, wanting bool) {
	was := c.standingBy
	c.standingBy = len(taken) > 0
	switch {
	case c.standingBy && !was:
		c.log.Error("another ibarp server runs on this host's interfaces, so this one takes none until that stops; "+
			"`ss -0p` names its process", "interfaces", taken)
	case !c.standingBy && was && wanting:
		c.log.Info("the other server has gone, so this one takes over")
	}
}

// noteIntruder covers a server that came later without looking, as older versions do.
func (c *claimant) noteIntruder(shared []string) {
	switch {
	case len(shared) == 0:
		c.sharedSince, c.intruded = time.Time{}, false
	case c.sharedSince.IsZero():
		c.sharedSince = time.Now()
	case !c.intruded && time.Since(c.sharedSince) > stepBackTime:
		c.intruded = true
		c.log.Error("a second server has come onto this one's interfaces, and peers will flap between them: stop one of them",
			"interfaces", shared)
	}
}
