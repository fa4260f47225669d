package simcluster_test

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A machine is a host of a site, with what its administrator has set up.
type machine struct {
	*host
	// hostname is the name under which its daemon runs. A clone has another machine's.
	hostname    string
	isInstalled bool
	publishes   bool
	isOff       bool
	isCutOff    bool
	// ranAs says when each of its earlier daemons ended, by name and by GUID.
	ranAs map[query.Target]time.Time
}

func newMachine(h *host) *machine {
	return &machine{host: h, hostname: h.name, ranAs: map[query.Target]time.Time{}}
}

// identities returns the name and the GUID that its daemon has, or would have.
func (m *machine) identities() []query.Target {
	guid := min(gidOf(m.ib[0]).GUID(), gidOf(m.ib[1]).GUID())
	return []query.Target{{Name: m.hostname}, {GUID: guid}}
}

func (m *machine) startDaemon() {
	if !m.isInstalled {
		return
	}
	m.start(ibarp.Config{Name: m.hostname})
	if m.publishes {
		m.publish(kv.Target.Pool)
	}
}

// endDaemon takes (*host).stop or (*host).kill.
func (m *machine) endDaemon(end func(*host)) {
	if m.engine == nil {
		return
	}
	for _, identity := range m.identities() {
		m.ranAs[identity] = time.Now()
	}
	end(m.host)
}

func (m *machine) switchOff() {
	m.endDaemon((*host).kill)
	m.powerOff()
	m.isOff = true
}

// working returns the interfaces that carry traffic.
func (m *machine) working() (interfaces []*sim.Interface) {
	for _, i := range m.ib {
		state := i.State()
		if state.Up() && !m.isCutOff {
			interfaces = append(interfaces, i)
		}
	}
	return interfaces
}

// awaitLastPackets stands for the time that anything takes to start. Its predecessor's packets have arrived by then.
func (s *site) awaitLastPackets() {
	s.ledger.update(s)
	pass(2 * announcedJitter)
}

// boot may give the machine new QPNs. Like Linux by default, it sends no announcement of its IPs.
func (s *site) boot(m *machine) string {
	s.awaitLastPackets()
	qpn := hw.QPN(0x48 + s.random.IntN(2))
	for _, i := range m.ib {
		i.SetQPN(qpn, hw.FlagConnected)
		i.Port().Plug()
	}
	m.isOff = false
	m.cutOff(m.isCutOff)
	m.startDaemon()
	return fmt.Sprintf("booted with QPN %v, as %s, with ibarp: %t", qpn, m.hostname, m.isInstalled)
}

// A siteFault changes a machine, and says what it did. It returns "" if it does not apply.
type siteFault func(s *site, m *machine) string

var siteFaults = []siteFault{
	(*site).togglePower, (*site).togglePower, (*site).reboot, (*site).reinstall, (*site).clone, (*site).swapAdapters,
	(*site).toggleDaemon, (*site).toggleDaemon, (*site).toggleCutOff, (*site).toggleCable, (*site).moveFloatingIP,
	(*site).swapLIDs, (*site).failOverSM, (*site).restartAsker, (*site).repairAll,
}

func (s *site) togglePower(m *machine) string {
	if m.isOff {
		return s.boot(m)
	}
	m.switchOff()
	return "lost power"
}

func (s *site) reboot(m *machine) string {
	m.switchOff()
	return s.boot(m)
}

// reinstall puts another system on the machine. It keeps the IPs, and has a new name or no ibarp.
func (s *site) reinstall(m *machine) string {
	m.switchOff()
	m.isInstalled = s.random.IntN(2) == 0
	m.hostname = fmt.Sprint(m.name, "-", s.random.IntN(2))
	m.publishes = false
	return "reinstalled, and " + s.boot(m)
}

func (s *site) clone(m *machine) string {
	original := s.anyMachine()
	if original == m {
		return ""
	}
	m.switchOff()
	m.isInstalled = true
	m.hostname = original.hostname
	return "cloned from " + original.name + ", and " + s.boot(m)
}

// swapAdapters exchanges two machines' ports on one rail. The second machine may stay off.
func (s *site) swapAdapters(m *machine) string {
	other, rail := s.anyMachine(), s.random.IntN(2)
	if other == m {
		return ""
	}
	m.switchOff()
	other.switchOff()
	ours, theirs := m.port(rail), other.port(rail)
	s.refit(m, rail, theirs)
	s.refit(other, rail, ours)
	what := fmt.Sprintf("swapped its port on rail %d with %s, and %s", rail, other.name, s.boot(m))
	if s.random.IntN(2) == 0 {
		what += "; the other " + s.boot(other)
	}
	return what
}

// refit moves a machine's interface to another port.
func (s *site) refit(m *machine, rail int, port *sim.Port) {
	prefixes := []netip.Prefix{m.prefix(rail)}
	if rail == 0 && s.floatingAt == m {
		prefixes = append(prefixes, floating)
	}
	name := m.ib[rail].State().Name
	m.ib[rail].Remove()
	m.ib[rail] = m.AddInterface(port, sim.InterfaceConfig{Name: name, Prefixes: prefixes})
}

func (s *site) toggleDaemon(m *machine) string {
	switch {
	case m.isOff || !m.isInstalled:
		return ""
	case m.engine == nil:
		s.awaitLastPackets()
		m.startDaemon()
		return "daemon started"
	case s.random.IntN(3) == 0:
		m.endDaemon((*host).stop)
		return "daemon stopped"
	}
	m.endDaemon((*host).kill)
	return "daemon killed"
}

func (s *site) toggleCutOff(m *machine) string {
	m.isCutOff = !m.isCutOff
	m.cutOff(m.isCutOff)
	return fmt.Sprint("cut off: ", m.isCutOff)
}

func (s *site) toggleCable(m *machine) string {
	rail := s.random.IntN(2)
	state := m.ib[rail].State()
	switch {
	case m.isOff:
		return ""
	case state.Up():
		m.port(rail).Unplug()
		return fmt.Sprint("cable pulled on rail ", rail)
	}
	m.port(rail).Plug()
	return fmt.Sprint("cable plugged on rail ", rail)
}

func (s *site) moveFloatingIP(m *machine) string {
	if s.floatingAt == m {
		return ""
	}
	s.floatingAt.ib[0].RemoveIP(floating.Addr())
	s.floatingAt = m
	m.ib[0].AddIP(floating)
	if s.random.IntN(2) == 0 {
		return "took the floating IP"
	}
	m.ib[0].KernelAnnounce()
	return "took the floating IP, and announced it"
}

func (s *site) swapLIDs(m *machine) string {
	other, rail := s.anyMachine(), s.random.IntN(2)
	ours, theirs := m.ib[rail].State(), other.ib[rail].State()
	if other == m || !ours.Up() || !theirs.Up() {
		return ""
	}
	m.port(rail).SetLID(theirs.Port.LID)
	other.port(rail).SetLID(ours.Port.LID)
	return fmt.Sprintf("swapped LIDs on rail %d with %s", rail, other.name)
}

func (s *site) failOverSM(*machine) string {
	rail := s.random.IntN(2)
	s.rails[rail].FailOverSM(hw.LID(100 + len(s.log)))
	s.ledger.noteSMRestart()
	return fmt.Sprint("SM failed over on rail ", rail)
}

func (s *site) restartAsker(*machine) string {
	s.lookups.Wait()
	asker := []*host{s.busy, s.rare}[s.random.IntN(2)]
	asker.stop()
	asker.start(ibarp.Config{})
	return "the asker " + asker.name + " restarted"
}

// repairAll keeps a long schedule from ending with every machine dead.
func (s *site) repairAll(*machine) string {
	for _, m := range s.machines {
		m.isCutOff = false
		m.cutOff(false)
		if m.isOff {
			s.boot(m)
		}
	}
	return "every machine was switched on, and none is cut off"
}
