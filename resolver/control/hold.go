package control

import (
	"context"
	"errors"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// follow holds a client's connection, and calls attach with each engine that the
// server has meanwhile. Its context ends when that engine is replaced.
func (s *Server) follow(ctx context.Context, p *peer, attach func(context.Context, *ibarp.Engine) error) error {
	return p.hold(ctx, func(ctx context.Context) error {
		for ctx.Err() == nil {
			b, replaced := s.current()
			if b.Engine == nil && !p.holding {
				return errNoEngine
			}
			if err := attachUntil(ctx, replaced, b.Engine, attach); err != nil {
				return err
			}
		}
		return nil
	})
}

func attachUntil(ctx context.Context, replaced <-chan struct{}, engine *ibarp.Engine, attach func(context.Context, *ibarp.Engine) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-replaced:
			cancel()
		case <-ctx.Done():
		}
	}()
	if engine != nil {
		if err := attach(ctx, engine); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func (s *Server) publish(ctx context.Context, p *peer, iface string, service ibarp.Service) error {
	return s.follow(ctx, p, func(ctx context.Context, engine *ibarp.Engine) error {
		select {
		case <-engine.Started():
		case <-ctx.Done():
			return nil
		}
		withdraw, err := engine.Publish(iface, service)
		switch {
		case errors.Is(err, ibarp.ErrStopped) && p.holding:
			return nil // a reload is under way, and the next engine will take it
		case err != nil:
			return refusal(err)
		}
		defer withdraw()
		if err := p.confirm(); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	})
}

// refusal tells a wrong request from one that came at a bad time.
func refusal(err error) error {
	for _, passing := range []error{ibarp.ErrStopped, ibarp.ErrNoInterface, ibarp.ErrLinkDown, ibarp.ErrBusy} {
		if errors.Is(err, passing) {
			return api.Errorf(api.TryAgain, "%v", err)
		}
	}
	return api.Errorf(api.BadRequest, "%v", err)
}

func (s *Server) watch(ctx context.Context, p *peer) error {
	if !s.watchers.TryAcquire(1) {
		return api.Errorf(api.TryAgain, "the server already has %d watchers, which is its limit", maxWatchers)
	}
	defer s.watchers.Release(1)

	return s.follow(ctx, p, func(ctx context.Context, engine *ibarp.Engine) error {
		events := engine.Watch(ctx)
		if err := p.confirm(); err != nil {
			return err
		}
		for event := range events {
			if err := p.send(api.Reply{Event: s.describe(event)}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Server) describe(event ibarp.Event) *api.Event {
	if b, _ := s.current(); event.Name == "" && event.Node != 0 && b.Engine != nil {
		for _, entry := range b.Engine.Entries(ibarp.Target{GUID: event.Node}) {
			event.Name = b.nameOf(entry)
		}
	}
	return (*api.Event)(&event)
}
