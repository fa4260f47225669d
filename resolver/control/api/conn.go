package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	// DefaultSocket is where a packaged server listens.
	DefaultSocket = "/run/ibarp/control.sock"
	// SocketVariable names the environment variable that overrides it.
	SocketVariable = "IBARP_SOCKET"

	// maxReplyLen is far more than the reply for a node with the most endpoints and paths.
	maxReplyLen = 16 << 20
	// readSize lets a long history come in few system calls.
	readSize = 64 << 10
	// replyTimeout is longer than the server's longest wait, which is for the SA's retries.
	replyTimeout = 30 * time.Second
)

// Socket returns the socket that a client uses unless it is told another.
func Socket() string { return cmp.Or(os.Getenv(SocketVariable), DefaultSocket) }

// A Conn is a request whose replies are yet to be read.
type Conn struct {
	socket string
	conn   *net.UnixConn
	lines  *bufio.Scanner
	// holding is set once a watch or a service is in place. The next reply may then take any time.
	holding bool
	// takeEvent, if it is set, gets each event as it came. Next then does not return those.
	takeEvent func([]byte)
}

// Call sends a request and gives each of its replies to handle, until they end or ctx does.
func Call(ctx context.Context, socket string, req Request, handle func(Reply) error) error {
	c, err := Open(ctx, socket, req)
	if err != nil {
		return err
	}
	defer c.Close()
	for {
		reply, err := c.Next(ctx)
		if err != nil || reply.Done {
			return err
		}
		if err := handle(reply); err != nil {
			return err
		}
	}
}

// Open connects and sends a request. The connection outlives ctx.
func Open(ctx context.Context, socket string, req Request) (*Conn, error) {
	req.Version = Version
	line, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), dialError(socket, err))
	}
	// The write fails if the server has hung up. The server has then sent its reason, which Next will read.
	_, _ = conn.Write(append(line, '\n'))

	lines := bufio.NewScanner(conn)
	lines.Buffer(make([]byte, readSize), maxReplyLen)
	return &Conn{socket: socket, conn: conn.(*net.UnixConn), lines: lines}, nil
}

func dialError(socket string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Errorf(NoServer, "no ibarp server at %s: there is no such socket", socket)
	case errors.Is(err, syscall.ECONNREFUSED):
		return Errorf(NoServer, "no ibarp server at %s: nothing listens there", socket)
	case errors.Is(err, fs.ErrPermission):
		return Errorf(NoServer, "no access to the ibarp server at %s: only the socket's owner and group may use it", socket)
	case errors.Is(err, syscall.EAGAIN):
		return Errorf(TryAgain, "the ibarp server at %s is not taking connections", socket)
	}
	cause := cmp.Or(errors.Unwrap(err), err) // The outer error only repeats the socket's path.
	return Errorf(NoServer, "no ibarp server at %s: %v", socket, cause)
}

// Next waits for a reply, and returns it. If the reply holds an Error, Next returns that error.
// If ctx ends first, the connection is closed.
func (c *Conn) Next(ctx context.Context) (Reply, error) {
	stopWatching := context.AfterFunc(ctx, c.Close)
	defer stopWatching()

	var deadline time.Time
	if !c.holding {
		deadline = time.Now().Add(replyTimeout)
	}
	_ = c.conn.SetReadDeadline(deadline) // This fails only on a closed connection, where the read fails too.

	reply, err := c.read()
	if err != nil {
		return Reply{}, cmp.Or(ctx.Err(), err)
	}
	if reply.Error != nil {
		return Reply{}, reply.Error
	}
	if reply.Holding {
		c.holding = true
	}
	return reply, nil
}

func (c *Conn) read() (Reply, error) {
	for c.lines.Scan() {
		event, isEvent := bytes.CutPrefix(c.lines.Bytes(), []byte(EventPrefix))
		if isEvent && c.takeEvent != nil {
			c.takeEvent(bytes.TrimSuffix(event, []byte("}")))
			continue
		}
		var reply Reply
		if err := json.Unmarshal(c.lines.Bytes(), &reply); err != nil {
			return Reply{}, Errorf(NoServer, "no ibarp server at %s: its reply cannot be read: %v", c.socket, err)
		}
		return reply, nil
	}
	return Reply{}, c.readError()
}

func (c *Conn) readError() error {
	if errors.Is(c.lines.Err(), os.ErrDeadlineExceeded) {
		return Errorf(TryAgain, "the ibarp server at %s did not answer within %v", c.socket, replyTimeout)
	}
	return Errorf(NoServer, "the ibarp server at %s has gone", c.socket)
}

// Release asks the server to end a watch or withdraw a service. The server confirms with Done.
func (c *Conn) Release() { _ = c.conn.CloseWrite() }

// Close hangs up, which ends a watch and withdraws a service.
func (c *Conn) Close() { _ = c.conn.Close() }
