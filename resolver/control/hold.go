package control

import (
	"context"
	"errors"
	"slices"

	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// An attachFunc serves a client from one engine. Its context ends when that engine is replaced, or the client hangs up.
type attachFunc func(context.Context, Backend) error

// follow holds a client's connection, and calls attach with each engine that the server has meanwhile.
func (s *Server) follow(ctx context.Context, c *client, attach attachFunc) error {
	return c.hold(ctx, func(ctx context.Context) error {
		for ctx.Err() == nil {
			b, replaced := s.current()
			if b.Engine == nil && !c.holding {
				return errNoEngine
			}
			if err := attachUntil(ctx, replaced, b, attach); err != nil {
				return err
			}
		}
		return nil
	})
}

// attachUntil calls attach, unless the engine is nil, and then waits until the engine is replaced.
func attachUntil(ctx context.Context, replaced <-chan struct{}, b Backend, attach attachFunc) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-replaced:
			cancel()
		case <-ctx.Done():
		}
	}()
	if b.Engine != nil {
		if err := attach(ctx, b); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func (s *Server) publish(ctx context.Context, c *client, iface string, service query.Service) error {
	return s.follow(ctx, c, func(ctx context.Context, b Backend) error {
		engine := b.Engine
		select {
		case <-engine.Started():
		case <-ctx.Done():
			return nil
		}
		withdraw, err := engine.Publish(iface, service)
		switch {
		case errors.Is(err, query.ErrStopped) && c.holding:
			return nil // A reload is under way, and the next engine will take the service.
		case err != nil:
			return refusal(err, hasInterface(engine, iface))
		}
		defer withdraw()
		if err := c.confirm(); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	})
}

// refusal tells a wrong request from one that came at a bad time.
func refusal(err error, interfaceExists bool) error {
	if _, isTrouble := errors.AsType[*query.Error](err); isTrouble {
		return api.Errorf(api.TryAgain, "%v", err)
	}
	return &api.Error{Code: api.BadRequest, Message: err.Error(), NoInterface: !interfaceExists}
}

// hasInterface reports whether the engine has an interface of this name. The empty name stands for any.
func hasInterface(engine *ibarp.Engine, name string) bool {
	isNamed := func(i ibarp.InterfaceStatus) bool { return name == "" || i.Name == name }
	return slices.ContainsFunc(engine.Status().Interfaces, isNamed)
}

func (s *Server) watch(ctx context.Context, c *client) error {
	if hasRoom := s.watchers.TryAcquire(1); !hasRoom {
		return api.Errorf(api.TryAgain, "the server already has %d watchers, which is its limit", maxWatchers)
	}
	defer s.watchers.Release(1)

	return s.follow(ctx, c, func(ctx context.Context, b Backend) error {
		events := b.History.Watch(ctx)
		if err := c.confirm(); err != nil {
			return err
		}
		for event := range events {
			if err := c.send(api.Reply{Event: &event}); err != nil {
				return err
			}
		}
		return nil
	})
}
