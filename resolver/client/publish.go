package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// An Offer is a service to publish, with either a Port or a QPN and QKey.
type Offer struct {
	// Name has up to 62 lower-case letters, digits, hyphens and underscores.
	Name string
	// Interface is the IPoIB interface whose port and partition the service is on.
	// An offer with a Port may leave it empty, and is then published on all interfaces.
	Interface string
	// Port is where the application listens with rdma_cm. If the server can see
	// the listeners of its host, peers are offered the service only while there is one.
	Port uint16
	// QPN and QKey are those of the application's datagram queue pair.
	QPN  hw.QPN
	QKey hw.QKey
}

// A Publication is a service that peers can look up. It lasts until it is closed or this
// process dies. If the server restarts, the Publication publishes the service again by itself.
type Publication struct {
	offer    Offer
	withdraw context.CancelFunc
	ended    chan struct{}
	// err is set before ended is closed.
	err error

	mu    sync.Mutex
	lapse error
}

var errClosed = errors.New("the publication is closed")

// Publish makes a service known as _NAME._rdma under this host's name. The server must
// be running. The context bounds only the call, not the publication.
func (c *Client) Publish(ctx context.Context, offer Offer) (*Publication, error) {
	service := api.Service{Name: offer.Name, Port: offer.Port, QPN: offer.QPN, QKey: offer.QKey}
	socket := cmp.Or(c.Socket, api.Socket())
	publisher, err := api.Publish(ctx, socket, service, offer.Interface)
	if err != nil {
		return nil, publishError(offer, err)
	}

	life, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	p := &Publication{offer: offer, withdraw: withdraw, ended: make(chan struct{})}
	go p.keep(life, publisher)
	return p, nil
}

func (p *Publication) keep(life context.Context, publisher *api.Publisher) {
	defer close(p.ended)
	refusal := publisher.Keep(life, p.noteLapse)
	if refusal != nil {
		p.err = publishError(p.offer, refusal)
	}
	p.setLapse(cmp.Or(p.err, errClosed))
}

// noteLapse takes the reason why the service is not published for now, or nil when it is back.
func (p *Publication) noteLapse(reason error) {
	if reason == nil {
		p.setLapse(nil)
		return
	}
	p.setLapse(temporaryError(p.offer, reason))
}

func (p *Publication) setLapse(lapse error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lapse = lapse
}

// Lapse returns nil while the server publishes the service, and otherwise why it does not.
// An error that wraps ErrTryAgain needs no action: the Publication is trying again.
func (p *Publication) Lapse() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lapse
}

// Wait blocks until the publication ends. It returns nil after Close. Otherwise a server
// has refused the service, as when another program took its name during a restart,
// and the error says why. A server that stops does not end the publication.
func (p *Publication) Wait() error {
	<-p.ended
	return p.err
}

// Close withdraws the service, and returns what Wait does. It gives the server a
// moment to confirm, so that the name can be published again at once.
func (p *Publication) Close() error {
	p.withdraw()
	return p.Wait()
}

func publishError(offer Offer, err error) error {
	code := api.CodeOf(err)
	if code == api.TryAgain || code == api.NoServer {
		return temporaryError(offer, err)
	}
	return fmt.Errorf("publish %s: %w", offer.Name, err)
}

func temporaryError(offer Offer, err error) error {
	return fmt.Errorf("publish %s: %w (%w)", offer.Name, err, ErrTryAgain)
}
