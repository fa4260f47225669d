//go:build fabric

package fabric

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// A poolClient looks a pool up and connects to its best member, again and again.
type poolClient struct {
	t       *testing.T
	host    *rig.Host
	members map[string]*rig.Host
	// dead must not be offered once deadline has passed.
	dead     *rig.Host
	deadline time.Time
	// connections counts those that have worked.
	connections int
}

// best returns the pool's best member, and its IP.
func (c *poolClient) best() (*rig.Host, string) {
	c.t.Helper()
	records, err := c.host.TXT(kvPool)
	if err != nil || len(records) == 0 {
		c.t.Fatalf("the pool is empty: %v", err)
	}
	return c.members[records[0]["node"]], records[0]["ip"]
}

func (c *poolClient) connect() {
	c.t.Helper()
	started := time.Now()
	member, ip := c.best()
	if member == c.dead && started.After(c.deadline) {
		c.t.Fatalf("%s is still offered, %v too late", member.Name, started.Sub(c.deadline))
	}
	if member != c.dead {
		c.host.Run("rping", "-c", "-a", ip, "-p", "7471", "-C", "1")
		c.connections++
	}
}

// connectUntil connects at least once, and until a check passes.
func (c *poolClient) connectUntil(check func() error) {
	c.t.Helper()
	rig.Eventually(c.t, func() error {
		c.connect()
		return check()
	})
}

func TestAPoolOutlastsADeadMemberAndARollingRestart(t *testing.T) {
	f, _ := rig.Start(t)
	a := f.Host("a")
	c := &poolClient{t: t, host: a, members: map[string]*rig.Host{}}
	daemons := map[*rig.Host]*rig.Process{a: a.Serve()}
	pidFiles := map[*rig.Host]string{}
	var all []*rig.Interface
	for _, name := range []string{"b", "c", "d"} {
		h := f.Host(name)
		c.members[name] = h
		daemons[h] = h.Serve()
		pidFiles[h] = f.File(name+".pid", "")
		h.Start("ibarpctl", "publish", "kv", "--port", "7471", "--",
			"sh", "-c", `echo $$ >"$0" && exec rping -s -P -a 0.0.0.0 -p 7471`, pidFiles[h])
		all = append(all, h.IB[0], h.IB[1])
	}
	a.AwaitTXT(kvPool, kvMembers(all...)...)
	c.connect()

	c.dead, _ = c.best()
	text, err := os.ReadFile(pidFiles[c.dead])
	rig.Must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	rig.Must(t, err)
	rig.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	killed := time.Now()
	c.deadline = killed.Add(time.Second)
	live := slices.DeleteFunc(all, func(i *rig.Interface) bool { return i == c.dead.IB[0] || i == c.dead.IB[1] })
	hasLiveMembers := a.Serves(kvPool, kvMembers(live...)...)
	rig.Eventually(t, hasLiveMembers)
	t.Logf("the dead member left after %v", time.Since(killed))

	for _, h := range c.members {
		daemons[h].Stop()
		c.connect()
		h.Launch()
		c.connectUntil(h.Answers(h.Target(), dns.RcodeSuccess))
		c.connectUntil(hasLiveMembers)
	}
	daemons[a].Stop()
	a.Serve()
	c.connectUntil(hasLiveMembers)
	t.Logf("%d connections", c.connections)
}

func TestTheExamplesWorkOnAPackagedHost(t *testing.T) {
	f, _ := rig.Start(t)
	a, b, c := f.Host("a"), f.Host("b"), f.Host("c")
	corefile := strings.Replace(readPackageFile(t, "Corefile"), "# kernel_paths", "name a", 1)
	server := startUnit(t, a, corefile, "")
	b.Serve("publish kv 7471")
	c.Serve()
	b.ListenTCP(":7471")
	a.ListenTCP(":7471")
	a.AwaitTXT(kvPool, kvMembers(b.IB[0], b.IB[1])...)
	a.AwaitTXT(c.Target(), c.Records("aware")...)
	c.Ports[0].Pull()
	c.Ports[1].Pull()
	rig.Eventually(t, a.Gives(c.Target(), dns.TypeTXT))

	// The unit's systemd has a /run of its own. Its resolv.conf leads to port 53, on which nothing listens.
	systemd := strings.TrimSpace(a.Run("awk", "/^PPid:/ { print $2 }", fmt.Sprintf("/proc/%d/status", server)))
	asRoot := func(command ...string) []string {
		return append([]string{"nsenter", "--mount", "--target", systemd, "env", "-u", "IBARP_SOCKET"}, command...)
	}
	asNobody := func(command ...string) []string {
		return asRoot(append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, command...)...)
	}
	gid := regexp.QuoteMeta(b.Ports[1].GID())
	awaitOutput(t, a, "has GID "+gid, asNobody("lookup-example", b.Target())...)
	awaitOutput(t, a, "has no live endpoint", asNobody("lookup-example", b.Target(), c.Target())...)
	awaitOutput(t, a, "typo.ib.internal: not found", asNobody("lookup-example", "typo.ib.internal")...)
	awaitOutput(t, a, "not a full name", asNobody("lookup-example", "b")...)
	awaitOutput(t, a, `(?s)endpoint `+gid+`.*path from .*member b is at \S+ 7471`, asNobody("lookup.py", "b", "kv")...)
	awaitOutput(t, a, "leave c out of the job", asNobody("watch-example", "c", "kv")...)
	awaitOutput(t, a, "check the spelling of typo", asNobody("watch-example", "typo", "kv")...)

	watch := a.Start(asRoot("watch-example", "b", "kv")...)
	watch.AwaitOutput("to LID")
	watch.AwaitOutput("member b is at")
	watch.AwaitOutput("member a is at")

	receiver := b.Start("ud_recv", "inbox", "ib0", message)
	receiver.AwaitOutput("ready")
	a.AwaitTXT("_inbox._rdma."+b.Target(), rig.Record{"gid": b.Ports[0].GID()})
	a.Run(asRoot("ud_send", "inbox", b.Target(), message)...)
	requireReceived(t, receiver)
}
