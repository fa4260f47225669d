package api

import (
	"context"
	"errors"
	"time"
)

const (
	// republishPause is the time between tries while the server is away. A try that finds no server costs one system call.
	republishPause = 250 * time.Millisecond
	// releaseTimeout is how long the server has to confirm that a service is withdrawn.
	releaseTimeout = 2 * time.Second
)

// A Publisher keeps one service published, through restarts of the server.
type Publisher struct {
	socket  string
	request Request
	// first is the connection on which the service was first published.
	first *Conn
}

// Publish has the server publish a service on one interface, or on all if iface is empty.
// The context bounds only this call. After a success, the caller must call Keep.
func Publish(ctx context.Context, socket string, service Service, iface string) (*Publisher, error) {
	request := Request{Op: OpPublish, Service: service, Interface: iface}
	conn, err := Open(ctx, socket, request)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Next(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return &Publisher{socket: socket, request: request, first: conn}, nil
}

// Keep holds the service until ctx ends, and then withdraws it and returns nil. Whenever the
// service is lost, Keep publishes it again. It gives up only if a server refuses the
// service for good, and then returns that refusal.
//
// Keep calls report with each new reason why the service is not published, and with nil when it is back.
func (p *Publisher) Keep(ctx context.Context, report func(lapse error)) error {
	var reported string
	published := func() {
		reported = ""
		report(nil)
	}
	lapse := p.hold(ctx, p.first, published)
	for ctx.Err() == nil {
		if isFinal(lapse) {
			return lapse
		}
		if lapse.Error() != reported {
			reported = lapse.Error()
			report(lapse)
		}
		select {
		case <-ctx.Done():
		case <-time.After(republishPause):
			lapse = p.republish(ctx, published)
		}
	}
	return nil
}

// isFinal reports whether an error is a refusal that waiting will not cure. An interface that the service
// has had before is likely to return: after a restart of the drivers, the server can be back first.
func isFinal(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == BadRequest && !refusal.NoInterface
}

// republish asks for the service on a new connection, and holds that. It returns why the service is not published.
func (p *Publisher) republish(ctx context.Context, published func()) error {
	conn, err := Open(ctx, p.socket, p.request)
	if err != nil {
		return err
	}
	// A stalled server is given all the time that it needs. It would refuse a second request as a duplicate of this one.
	conn.holding = true
	return p.hold(ctx, conn, published)
}

// hold reads a connection's replies until they end, and returns why they did. If ctx ends, it has the service withdrawn.
func (p *Publisher) hold(ctx context.Context, conn *Conn, published func()) error {
	defer conn.Close()
	stopWatching := context.AfterFunc(ctx, func() {
		conn.Release()
		time.AfterFunc(releaseTimeout, conn.Close)
	})
	defer stopWatching()

	for {
		reply, err := conn.Next(context.WithoutCancel(ctx))
		switch {
		case err != nil:
			return err
		case reply.Done:
			return Errorf(TryAgain, "the ibarp server at %s has withdrawn the service", p.socket)
		case reply.Holding:
			published()
		}
	}
}
