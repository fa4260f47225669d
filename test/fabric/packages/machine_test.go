//go:build fabric

package packages

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const (
	peerName    = "node02.ib.internal"
	siteName    = "www.site.example"
	siteAddress = "192.0.2.80"

	// scriptLimit is long, because dpkg copies and syncs some 50 MB under emulation.
	scriptLimit = 3 * time.Minute

	// asNobody starts a command line that runs without any privilege or group.
	asNobody = "setpriv --reuid 65534 --regid 65534 --clear-groups "
)

// A machine runs systemd, and has the site's DNS in its resolv.conf. Its peer, node02, runs ibarp.
type machine struct {
	*rig.Host
	t    *testing.T
	peer *rig.Host
}

func boot(t *testing.T) machine {
	t.Helper()
	f, _ := rig.Start(t)
	host := f.RootHost()
	peer := f.Host("b").Twin("node02")
	peer.Launch()

	zone := f.File("site.zone", ". 5 SOA localhost. root.localhost. 1 1 1 1 1\n"+siteName+". 5 A "+siteAddress+"\n")
	host.Start("coredns", "-conf", f.File("Corefile.site", ". {\nbind 127.0.0.1\nfile "+zone+"\n}\n"))
	host.UseShippedPorts()

	m := machine{Host: host.Boot(), t: t, peer: peer}
	peer.AwaitServing()
	m.awaitLookup("ipv4", siteName, siteAddress)
	return m
}

// sh runs a script, requires that it succeeds, and returns its output.
func (m machine) sh(script string) string {
	m.t.Helper()
	shell := m.Start("sh", "-ec", script)
	shell.WaitFor(scriptLimit)
	return strings.TrimSpace(shell.Succeed())
}

// expectOutput runs a script, which may fail, and looks for a text in its output.
func (m machine) expectOutput(script, want string) {
	m.t.Helper()
	if got := m.sh("(" + script + ") 2>&1 || true"); !strings.Contains(got, want) {
		m.t.Errorf("%s: want %q in:\n%s", script, want, got)
	}
}

// checkLookup makes one of the calls that nss/test/tools/lookup.c lists.
func (m machine) checkLookup(call, argument, want string) error {
	m.t.Helper()
	if got := strings.TrimSpace(m.Run("lookup", call, argument)); got != want {
		return fmt.Errorf("%s %s: got %q, want %q", call, argument, got, want)
	}
	return nil
}

func (m machine) requireLookup(call, argument, want string) {
	m.t.Helper()
	rig.Must(m.t, m.checkLookup(call, argument, want))
}

func (m machine) awaitLookup(call, argument, want string) {
	m.t.Helper()
	rig.Eventually(m.t, func() error { return m.checkLookup(call, argument, want) })
}

func (m machine) isPeersIP(text string) bool {
	return text == m.peer.IB[0].IP || text == m.peer.IB[1].IP
}

func (m machine) requireOnlyTheSitesNames() {
	m.t.Helper()
	m.requireLookup("ipv4", siteName, siteAddress)
	m.requireLookup("ipv4", "localhost", "127.0.0.1")
	m.requireLookup("any", peerName, "EAI_NONAME")
}

// requireResolving requires that a server of this version runs, and that any user's programs reach it.
func (m machine) requireResolving(version string) {
	m.t.Helper()
	m.AwaitTXT(peerName, m.peer.Records("aware")...)
	if pid := m.sh("systemctl show --value -p MainPID ibarp"); !strings.Contains(m.sh("/proc/"+pid+"/exe -version"), "ibarp-"+version) {
		m.t.Fatalf("the server is not of version %s", version)
	}
	if got := m.sh(asNobody + "lookup any " + peerName); !m.isPeersIP(got) {
		m.t.Fatalf("a user's lookup of %s gives %q", peerName, got)
	}
}

// lookupLoop looks up the name $0 until /run/enough exists. It prints each result, and the microseconds that it took.
const lookupLoop = `
rm -f /run/enough
until [[ -e /run/enough ]]; do
	start=${EPOCHREALTIME/.}
	result=$(lookup any "$0")
	end=${EPOCHREALTIME/.}
	echo "$result $((end - start))"
	sleep 0.05 # This leaves the emulated CPUs to the restart.
done`

// requireLookupsToOutlast runs a script that restarts the server, while lookups go on from before it to after it.
// Under emulation a restart can take longer than the module waits. So a lookup may give "try again", but only after a full wait.
func (m machine) requireLookupsToOutlast(restart string) {
	m.t.Helper()
	const shortestWait = 3 * time.Second // This is the wait for a reply. The wait for a server to listen is longer.
	lookups := m.Start("bash", "-ec", lookupLoop, peerName)
	lookups.AwaitOutput("10.0.")
	m.sh(restart)
	m.AwaitServing()
	m.sh("touch /run/enough")

	var longest time.Duration
	for line := range strings.Lines(lookups.Succeed()) {
		result, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		microseconds, err := strconv.Atoi(text)
		rig.Must(m.t, err)
		took := time.Duration(microseconds) * time.Microsecond
		waitedInVain := result == "EAI_AGAIN" && took >= shortestWait
		if !m.isPeersIP(result) && !waitedInVain {
			m.t.Errorf("during %q, a lookup gave %s after %v", restart, result, took)
		}
		longest = max(longest, took)
	}
	m.t.Logf("during %q, the longest lookup took %v", restart, longest)
}
