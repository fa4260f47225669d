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

// A peer is the server's end of one client's connection.
type peer struct {
	conn net.Conn
	// holding is set for a watcher or publisher, which may read as slowly as it likes.
	holding bool
}

func (p *peer) receive() (api.Request, error) {
	if err := p.conn.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return api.Request{}, err
	}
	req, err := api.ReadRequest(p.conn)
	_ = p.conn.SetReadDeadline(time.Time{}) // fails only on a connection that is closed
	return req, err
}

func (p *peer) send(reply api.Reply) error {
	if !p.holding {
		_ = p.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
		defer func() { _ = p.conn.SetWriteDeadline(time.Time{}) }()
	}
	return json.NewEncoder(p.conn).Encode(reply)
}

// hold runs work with a context that ends when the client hangs up. A client has
// nothing more to say, so one that talks on is cut off too.
func (p *peer) hold(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		_, _ = io.CopyN(io.Discard, p.conn, api.MaxRequestLen)
		cancel()
		_ = p.conn.SetWriteDeadline(time.Now()) // frees a send that the client will never read
	}()

	err := work(ctx)
	_ = p.conn.SetReadDeadline(time.Now())
	<-listening
	p.holding = false
	return err
}

// confirm tells the client, once, that its watch or service is in place.
func (p *peer) confirm() error {
	if p.holding {
		return nil
	}
	p.holding = true
	return p.send(api.Reply{Holding: true})
}

// finish sends the last reply, and hangs up. An error that is not meant for the
// client is the connection's own, and leaves nobody to tell.
func (p *peer) finish(err error) {
	defer p.hangUp()
	if refusal, ok := errors.AsType[*api.Error](err); ok || err == nil {
		_ = p.send(api.Reply{Done: err == nil, Error: refusal})
	}
}

func (p *peer) hangUp() { _ = p.conn.Close() }
