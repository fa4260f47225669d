package dnssocket

import (
	"context"
	"fmt"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// These limit the connections that are open at one time. docs/reference/limits.md states them.
const (
	maxPerUser = 512
	// maxInAll bounds the server's memory. Root is exempt from it, so that root is served
	// even if somebody who has many user IDs, as for rootless containers, uses them all.
	maxInAll = 8 * maxPerUser
)

// A UID is a user's ID.
type UID uint32

const root UID = 0

type callerKey struct{}

func withCaller(ctx context.Context, uid UID) context.Context {
	return context.WithValue(ctx, callerKey{}, uid)
}

// Caller returns the user who sent a query, given the query's context. It returns
// false if the query did not come through the socket.
func Caller(ctx context.Context) (UID, bool) {
	uid, ok := ctx.Value(callerKey{}).(UID)
	return uid, ok
}

// peerUID asks the kernel which user made a connection.
func peerUID(conn *net.UnixConn) (UID, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *unix.Ucred
	var getErr error
	err = raw.Control(func(fd uintptr) {
		credentials, getErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err != nil {
		return 0, err
	}
	if getErr != nil {
		return 0, getErr
	}
	return UID(credentials.Uid), nil
}

// clients holds the open connections, and counts them by user. Its zero value is empty.
type clients struct {
	mu     sync.Mutex
	users  map[*net.UnixConn]UID
	counts map[UID]int
	// isClosed is set by disconnectAll.
	isClosed bool
}

// add fails if the connection would exceed a limit. After disconnectAll it returns net.ErrClosed.
func (c *clients) add(conn *net.UnixConn, uid UID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed {
		return net.ErrClosed
	}
	if c.counts[uid] >= maxPerUser {
		return fmt.Errorf("user %d has %d lookups under way, which is the limit for one user", uid, maxPerUser)
	}
	if len(c.users) >= maxInAll && uid != root {
		return fmt.Errorf("%d lookups are under way, which is the limit for all users together", maxInAll)
	}
	if c.users == nil {
		c.users = map[*net.UnixConn]UID{}
		c.counts = map[UID]int{}
	}
	c.users[conn] = uid
	c.counts[uid]++
	return nil
}

func (c *clients) remove(conn *net.UnixConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	uid := c.users[conn]
	delete(c.users, conn)
	c.counts[uid]--
	if c.counts[uid] == 0 {
		delete(c.counts, uid)
	}
}

func (c *clients) disconnectAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isClosed = true
	for conn := range c.users {
		conn.Close()
	}
}
