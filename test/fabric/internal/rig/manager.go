package rig

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// A Manager is an OpenSM, which is both subnet manager and subnet administrator.
type Manager struct {
	// LIDs is what the next Start assigns. At first, host a has 11 and 12, b 21 and 22, and so on.
	LIDs map[Port]int
	// Partitions is the partitions.conf of the next Start.
	Partitions string

	f    *Fabric
	port Port
	dir  string
	// quiet makes the next Start leave out the request that ports register again.
	quiet   bool
	process *Process
}

// Manager prepares an OpenSM on port 1 or 2 of the managers' HCA.
func (f *Fabric) Manager(port int) *Manager {
	m := &Manager{
		LIDs:       map[Port]int{},
		Partitions: "Default=0x7fff, ipoib: ALL=full;",
		f:          f,
		port:       Port{f.t, managerHCA, port},
		dir:        filepath.Join(f.dir, fmt.Sprint("opensm", port)),
	}
	for _, p := range f.Ports() {
		m.LIDs[p] = 10*(p.hca+1) + p.Number
	}
	Must(f.t, os.Mkdir(m.dir, 0o755))
	return m
}

// Port returns the port that the manager runs on.
func (m *Manager) Port() Port { return m.port }

// Start starts OpenSM, and waits until it has configured the subnet.
func (m *Manager) Start() {
	m.f.t.Helper()
	m.Launch()
	m.AwaitSubnetUp()
}

// StartStandby starts OpenSM beside a running master, and waits until it stands by.
func (m *Manager) StartStandby() {
	m.f.t.Helper()
	m.Launch()
	m.awaitLog("Entering STANDBY state")
}

// AwaitSubnetUp waits until OpenSM is the master, and has configured the subnet.
func (m *Manager) AwaitSubnetUp() {
	m.f.t.Helper()
	m.awaitLog("SUBNET UP")
}

// MoveLIDs restarts OpenSM so that the ports get these LIDs.
func (m *Manager) MoveLIDs(lids map[Port]int) {
	m.f.t.Helper()
	m.Kill()
	maps.Copy(m.LIDs, lids)
	m.Start()
}

// MoveLIDsQuietly moves LIDs as MoveLIDs does, but the new SM does not ask ports to register again.
// So other hosts get no sign of the move.
func (m *Manager) MoveLIDsQuietly(lids map[Port]int) {
	m.f.t.Helper()
	m.quiet = true
	m.MoveLIDs(lids)
	m.quiet = false
}

// Kill ends OpenSM at once. The fabric keeps forwarding.
func (m *Manager) Kill() { m.process.Kill() }

// Pause makes OpenSM silent until Resume.
func (m *Manager) Pause() { m.process.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (m *Manager) Resume() { m.process.Signal(syscall.SIGCONT) }

// PathQueries returns how many PathRecord queries a host has sent since the last Start.
func (m *Manager) PathQueries(from *Host) int {
	log := readFile(m.f.t, m.file("log"))
	count := 0
	for _, port := range from.Ports {
		count += strings.Count(log, "osm_pr_rcv_process: Requester port GUID 0x"+strings.TrimLeft(port.GUID(), "0"))
	}
	return count
}

// Subscriptions returns how many subscriptions to traps the SA has. A port has one for each trap.
func (m *Manager) Subscriptions() int {
	records := start(m.f.t, "saquery", nil, "saquery", "-C", m.port.Device(), "-P", strconv.Itoa(m.port.Number), "--smkey", "1", "IIR").Succeed()
	return strings.Count(records, "SubscriberGID")
}

func (m *Manager) file(name string) string { return filepath.Join(m.dir, name) }

// Launch starts OpenSM, and does not wait for it.
func (m *Manager) Launch() {
	t := m.f.t
	var lids strings.Builder
	for port, lid := range m.LIDs {
		fmt.Fprintf(&lids, "0x%s %#04x %#04x\n\n", port.GUID(), lid, lid)
	}
	writeFile(t, m.file("guid2lid"), lids.String())
	writeFile(t, m.file("partitions"), m.Partitions+"\n")
	writeFile(t, m.file("log"), "")
	writeFile(t, m.file("logging"), "osm_sa_path_record.c 0x08\n") // debug level: a line for each query
	writeFile(t, m.file("config"), strings.Join([]string{
		"guid 0x" + m.port.GUID(),
		"partition_config_file " + m.file("partitions"),
		"per_module_logging_file " + m.file("logging"),
		"log_file " + m.file("log"),
		"dump_files_dir " + m.dir,
		"force_log_flush TRUE",
		"sweep_interval 1",         // by default, the switches send no traps
		"transaction_timeout 1000", // emulation can stall for longer than the default
		"sminfo_polling_timeout 1000",
		"polling_retry_number 2",
		"no_clients_rereg " + strings.ToUpper(strconv.FormatBool(m.quiet)),
		"sm_priority " + strconv.Itoa(2-m.port.Number),
	}, "\n")+"\n")
	m.process = start(t, "opensm", []string{"OSM_CACHE_DIR=" + m.dir}, "opensm", "-F", m.file("config"))
}

func (m *Manager) awaitLog(text string) {
	m.f.t.Helper()
	Eventually(m.f.t, func() error {
		log := readFile(m.f.t, m.file("log"))
		if !strings.Contains(log, text) {
			return fmt.Errorf("OpenSM has not logged %q:\n%s", text, tail(log))
		}
		return nil
	})
}
