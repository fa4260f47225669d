package dnssocket

import (
	"context"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

// addMany returns how many of n connections a user is allowed.
func addMany(c *clients, uid UID, n int) int {
	allowed := 0
	for range n {
		if c.add(new(net.UnixConn), uid) == nil {
			allowed++
		}
	}
	return allowed
}

func TestLimitsLeaveRoomForOthersAndAlwaysForRoot(t *testing.T) {
	var c clients
	const usersThatFit = maxInAll / maxPerUser
	for uid := UID(1); uid <= usersThatFit; uid++ {
		if got := addMany(&c, uid, 2*maxPerUser); got != maxPerUser {
			t.Errorf("user %d got %d connections, want %d", uid, got, maxPerUser)
		}
	}
	if got := addMany(&c, usersThatFit+1, 1); got != 0 {
		t.Error("the limit for all users together does not hold")
	}
	if got := addMany(&c, root, 2*maxPerUser); got != maxPerUser {
		t.Errorf("root got %d connections, want %d", got, maxPerUser)
	}

	for conn := range c.users {
		c.remove(conn)
	}
	if len(c.counts) > 0 {
		t.Errorf("with no connection left, the counts are %v", c.counts)
	}
}

// Otherwise a user could start any number of lookups, by leaving after each.
func TestALookupCountsUntilItIsAnswered(t *testing.T) {
	release := make(chan struct{})
	_, log := serve(t, func(ctx context.Context, w dns.ResponseWriter, r *dns.Msg) {
		<-release
		succeed(ctx, w, r)
	})
	for range maxPerUser {
		conn := connect(t)
		_, err := conn.Write(packetOf(t, query(dns.TypeA)))
		must(t, err)
		conn.Close()
	}
	for range 3 {
		if isAnswered(t, connect(t)) {
			t.Error("a lookup over the limit was answered")
		}
	}
	if log.Count("the limit for one user") != 1 {
		t.Errorf("want one warning in:\n%s", log)
	}

	close(release)
	deadline := time.Now().Add(patience)
	for !isAnswered(t, connect(t)) {
		if time.Now().After(deadline) {
			t.Fatal("the user's connections are never given back")
		}
		time.Sleep(time.Millisecond)
	}
}

// connectAs connects from a thread that has another user ID. The thread ends with its goroutine.
func connectAs(t *testing.T, uid UID) net.Conn {
	t.Helper()
	var conn net.Conn
	failure := make(chan error)
	go func() {
		runtime.LockOSThread()
		const unchanged = ^uintptr(0)
		_, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(uid), unchanged)
		if errno != 0 {
			failure <- errno
			return
		}
		var err error
		conn, err = net.Dial("unixpacket", socketPath)
		failure <- err
	}()
	must(t, <-failure)
	return conn
}

func TestOneUserCannotStarveAnother(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can connect as a second user")
	}
	umask := unix.Umask(0o077)
	defer unix.Umask(umask)
	serve(t, succeed)
	must(t, os.Chmod(".", 0o755))

	for range maxPerUser {
		connect(t) // It stays open, and sends nothing.
	}
	if isAnswered(t, connect(t)) {
		t.Error("a lookup over the limit was answered")
	}
	const nobody = 65534
	if !isAnswered(t, connectAs(t, nobody)) {
		t.Error("another user got no answer")
	}
}
