package linux

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A serverGuard keeps a Host off the interfaces of another server.
//
// It knows a server by its packet socket's membership of the extended group. A lock file or an
// abstract socket would be worse. Faking a membership takes CAP_NET_RAW, every container in the
// network namespace can see one, and every version of ibarp holds one.
type serverGuard struct {
	log *slog.Logger
	// lookAgain has the Host list its interfaces and claim them once more.
	lookAgain func()

	// standingBy is set while another server has an interface that the Host wants.
	standingBy bool
	// warnedCannotList is set once the log has said that the groups' members cannot be listed.
	warnedCannotList bool
}

// claim returns those of the found interfaces that the Host may use. The caller
// attaches to them, and then calls release.
//
// The Host keeps the interfaces that it has. It gets all of the new ones or none, because
// two servers with some interfaces each would be two nodes with one name.
func (g *serverGuard) claim(found []hw.Interface, attachments map[hw.InterfaceID]*attachment) (granted []hw.Interface, release func()) {
	if len(found) == 0 {
		return nil, func() {}
	}
	var held, wanted []hw.Interface
	for _, iface := range found {
		if a := attachments[iface.ID]; a != nil && a.arp.isBound() {
			held = append(held, iface)
		} else {
			wanted = append(wanted, iface)
		}
	}
	if len(wanted) == 0 {
		g.standingBy = false // The interfaces that were in dispute are gone, so nothing is taken over.
		return found, func() {}
	}

	release, taken := g.reserve(wanted)
	g.logStandby(taken)
	if len(taken) > 0 {
		return held, release
	}
	return found, release
}

// reserve holds the wanted interfaces until release is called. If another server is on
// some of them, it holds none, and returns their names.
func (g *serverGuard) reserve(wanted []hw.Interface) (release func(), taken []string) {
	taken = g.usedByOthers(wanted, nil)
	if len(taken) > 0 {
		return func() {}, taken
	}

	// If two servers both join and then look, at least one of them sees the other.
	own, leave := joinGroups(wanted)
	taken = g.usedByOthers(wanted, own)
	if len(taken) > 0 {
		leave()
		// The other server may be stepping back too. After a random pause, one of the two comes first.
		time.AfterFunc(rand.N(settlingPoll), g.lookAgain)
		return func() {}, taken
	}
	return leave, nil
}

// usedByOthers names the interfaces whose extended group has more members than the Host's own.
// If it cannot list the members it names none, so that a lone server still works.
func (g *serverGuard) usedByOthers(interfaces []hw.Interface, own memberCounts) []string {
	members, err := countMembers()
	if err != nil && !g.warnedCannotList {
		g.warnedCannotList = true
		g.log.Warn("cannot tell whether a second server uses the interfaces; that takes the module af_packet_diag", "error", err)
	}
	var names []string
	for _, iface := range interfaces {
		if members[iface.ID] > own[iface.ID] {
			names = append(names, iface.Name)
		}
	}
	return names
}

// joinGroups joins the interfaces' extended groups, with a socket that receives nothing.
// It ignores errors, because attaching to the interfaces will meet and report the same ones.
func joinGroups(interfaces []hw.Interface) (joined memberCounts, leave func()) {
	s, err := openSender()
	if err != nil {
		return nil, func() {}
	}
	joined = make(memberCounts)
	for _, iface := range interfaces {
		if err := joinGroup(s.conn, iface.ID, hw.ExtendedGroup(iface.Broadcast)); err == nil {
			joined[iface.ID]++
		}
	}
	return joined, s.close
}

// logStandby logs when the Host starts to wait for another server, and when it stops waiting.
func (g *serverGuard) logStandby(taken []string) {
	standingBy := len(taken) > 0
	if standingBy == g.standingBy {
		return
	}
	g.standingBy = standingBy
	if standingBy {
		g.log.Error("another ibarp server runs on this host's interfaces, so this one takes none until that stops; "+
			"`ss -0p` names its process", "interfaces", taken)
	} else {
		g.log.Info("the other server has gone, so this one takes over")
	}
}
