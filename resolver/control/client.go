package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	requestTimeout = 5 * time.Second
	writeTimeout   = 10 * time.Second
)

// A client is the server's end of one connection.
type client struct {
	conn net.Conn
	// holding is set for a watcher or publisher, which may read as slowly as it likes.
	holding bool
}

func (c *client) receive() (api.Request, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return api.Request{}, err
	}
	req, err := api.ReadRequest(c.conn)
	_ = c.conn.SetReadDeadline(time.Time{}) // This fails only if the connection is closed.
	return req, err
}

func (c *client) send(reply api.Reply) error {
	if !c.holding {
		_ = c.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
		defer func() { _ = c.conn.SetWriteDeadline(time.Time{}) }()
	}
	return json.NewEncoder(c.conn).Encode(reply)
}

// Write sends replies that are encoded already.
func (c *client) Write(replies []byte) (int, error) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // This fails only if the connection is closed.
	return c.conn.Write(replies)
}

// hold runs work with a context that ends when the client hangs up. A client has
// nothing more to say, so one that talks on is cut off too.
func (c *client) hold(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		_, _ = io.CopyN(io.Discard, c.conn, api.MaxRequestLen)
		cancel()
		_ = c.conn.SetWriteDeadline(time.Now()) // This frees a send that the client will never read.
	}()

	err := work(ctx)
	_ = c.conn.SetReadDeadline(time.Now())
	<-listening
	c.holding = false
	return err
}

// confirm tells the client, once, that its watch or service is in place.
func (c *client) confirm() error {
	if c.holding {
		return nil
	}
	c.holding = true
	return c.send(api.Reply{Holding: true})
}

// finish sends the last reply, and hangs up. An error that is not meant for the
// client is the connection's own, and leaves nobody to tell.
func (c *client) finish(err error) {
	defer c.hangUp()
	refusal, isForClient := errors.AsType[*api.Error](err)
	if isForClient || err == nil {
		_ = c.send(api.Reply{Done: err == nil, Error: refusal})
	}
}

func (c *client) hangUp() { _ = c.conn.Close() }
