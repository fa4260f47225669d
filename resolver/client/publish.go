package client

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// releaseTimeout is how long Close waits for the server to confirm.
const releaseTimeout = 2 * time.Second

// An Offer is a service to publish, with either a Port or a QPN and QKey.
type Offer struct {
	// Name has up to 62 lower-case letters, digits, hyphens and underscores.
	Name string
	// Interface is the IPoIB interface whose port and partition the service is on.
	// An offer with a Port may leave it empty, and is then published on all interfaces.
	Interface string
	// Port is where the application listens with rdma_cm.
	Port uint16
	// QPN and QKey are those of the application's datagram queue pair.
	QPN  hw.QPN
	QKey hw.QKey
}

// A Publication is a service that peers can look up. It lasts until it is closed,
// this process dies or the server stops. It outlasts the server's reloads.
type Publication struct {
	conn   *api.Conn
	closed atomic.Bool
	ended  chan struct{}
	// err is set before ended is closed.
	err error
}

// Publish makes a service known as _NAME._rdma under this host's name. The
// context bounds only the call, not the publication.
func (c *Client) Publish(ctx context.Context, offer Offer) (*Publication, error) {
	request := api.Request{
		Op:        api.OpPublish,
		Service:   api.Service{Name: offer.Name, Port: offer.Port, QPN: offer.QPN, QKey: offer.QKey},
		Interface: offer.Interface,
	}
	socket := cmp.Or(c.Socket, api.Socket())
	conn, err := api.Open(ctx, socket, request)
	if err != nil {
		return nil, publishError(offer, err)
	}
	if _, err := conn.Next(ctx); err != nil {
		conn.Close()
		return nil, publishError(offer, err)
	}

	p := &Publication{conn: conn, ended: make(chan struct{})}
	go p.hold(context.WithoutCancel(ctx), offer)
	return p, nil
}

// hold keeps the connection, and so the service, until either end closes it.
func (p *Publication) hold(ctx context.Context, offer Offer) {
	defer close(p.ended)
	defer p.conn.Close()
	var reply api.Reply
	var err error
	for err == nil && !reply.Done {
		reply, err = p.conn.Next(ctx)
	}
	if p.closed.Load() {
		return
	}
	if err == nil {
		err = ErrTryAgain // The server has ended the publication without being asked to.
	}
	p.err = publishError(offer, err)
}

// Wait blocks until the publication ends. It returns nil after Close. Otherwise
// its error says why the service was lost. After ErrTryAgain, publish the service again.
func (p *Publication) Wait() error {
	<-p.ended
	return p.err
}

// Close withdraws the service, and returns what Wait does. It gives the server a
// moment to confirm, so that the name can be published again at once.
func (p *Publication) Close() error {
	p.closed.Store(true)
	p.conn.Release()
	giveUp := time.AfterFunc(releaseTimeout, p.conn.Close)
	defer giveUp.Stop()
	return p.Wait()
}

func publishError(offer Offer, err error) error {
	code := api.CodeOf(err)
	if code == api.TryAgain || code == api.NoServer {
		return fmt.Errorf("publish %s: %w (%w)", offer.Name, err, ErrTryAgain)
	}
	return fmt.Errorf("publish %s: %w", offer.Name, err)
}
