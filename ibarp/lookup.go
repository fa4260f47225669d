package ibarp

import (
	"context"
	"net/netip"
	"slices"
	"time"
)

// A survey is one lookup. Each of its passes reads the cache under the lock,
// starts whatever checks are due, and notes one thing to wait for, if any.
type survey struct {
	*Engine
	// began is the first pass. Whatever has been settled since then is good enough.
	began    instant
	recheck  bool
	targetIP netip.Addr
	wait     wait
	// trouble is our own reason, if any, for what this pass could not serve.
	trouble error
	// failure is why an inquiry that it waited for was given up. One last pass then
	// serves whatever else there is.
	failure error
}

// A wait ends when done is closed, or at until.
type wait struct {
	done    <-chan struct{}
	until   instant
	inquiry *inquiry
}

// Lookup finds a node and fills into, reusing its Endpoints. It takes two seconds
// at most; a cached answer neither waits nor allocates.
//
// A known node with no live endpoint is no error. Asked by IP or port GUID, the
// holder comes first.
func (e *Engine) Lookup(ctx context.Context, q *Query, into *Node) error {
	s := survey{Engine: e, recheck: q.Recheck}
	for {
		err := s.begin()
		if err == nil {
			err = s.look(q, into)
		}
		if err == nil && q.LIDs {
			s.fillLIDs(into)
		}
		if again, err := s.end(ctx, err); !again {
			return err
		}
	}
}

// begin takes the lock for a pass.
func (s *survey) begin() error {
	s.lock()
	if s.began == 0 {
		s.began = s.now
	}
	s.wait, s.trouble = wait{}, s.failure
	return s.usable()
}

// end releases the lock, waits if the pass asked for that, and reports whether to make another.
func (s *survey) end(ctx context.Context, result error) (again bool, err error) {
	if s.wait.done == nil {
		s.mu.Unlock()
		return false, result
	}
	return s.await(ctx)
}

func (s *survey) await(ctx context.Context) (again bool, err error) {
	timer := time.NewTimer(s.wait.until.since(s.now))
	defer timer.Stop()
	s.mu.Unlock()
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-s.life.Done():
		return false, ErrStopped
	case <-timer.C:
	case <-s.wait.done:
	}
	if q := s.wait.inquiry; q != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if q.err != nil {
			s.failure = q.err
		}
	}
	return true, nil
}

// waitFor makes the lookup wait, unless it is too late for that. It reports whether it will.
func (s *survey) waitFor(w wait) bool {
	w.until = min(w.until, s.began.add(lookupDeadline))
	if s.failure != nil || s.now >= w.until {
		return false
	}
	if s.wait.done == nil {
		s.wait = w
	}
	return true
}

// need waits for an inquiry. It is nil for a question that has just gone unanswered.
func (s *survey) need(q *inquiry) {
	switch {
	case q == nil:
	case q.finished:
		s.trouble = q.err
	case !s.waitFor(wait{q.progress, s.began.add(lookupDeadline), q}) && s.failure == nil:
		s.trouble = ErrBusy
	}
}

// look makes one pass for a query. It leaves the endpoints that it serves in s.members.
func (s *survey) look(q *Query, into *Node) error {
	var g gathering
	s.gather(q, &g)
	known := len(s.members) > 0
	served, reached := 0, false
	for i := range s.members {
		if m := &s.members[i]; s.assess(m) {
			m.served, reached = true, reached || m.via != nil
			served++
		}
	}
	if g.incomplete || served == 0 {
		s.seek(q, &g, served > 0)
	}
	s.describe(q, &g, into)
	s.members = slices.DeleteFunc(s.members, func(m member) bool { return !m.served })
	s.rank(&g, into.GUID)
	s.copyEndpoints(into)

	switch {
	case reached:
		return nil
	case s.trouble != nil:
		return s.trouble
	case known:
		return nil
	case g.askable:
		return ErrNotFound
	}
	return ErrOffLink
}

// describe gives the answer its GUID and name.
func (s *survey) describe(q *Query, g *gathering, into *Node) {
	into.GUID, into.Name = q.Group.GUID, ""
	if g.owner != nil {
		into.GUID, into.Name = g.owner.guid, g.owner.name
		return
	}
	for i := range s.members {
		ep := s.members[i].endpoint
		if ep.kind == Unidentified {
			into.GUID = 0
			return
		}
		if q.Group.GUID == 0 && (into.GUID == 0 || ep.port() < into.GUID) {
			into.GUID = ep.port()
		}
	}
}

func (s *survey) copyEndpoints(into *Node) {
	into.Endpoints = slices.Grow(into.Endpoints[:0], len(s.members))[:len(s.members)]
	for i := range s.members {
		s.members[i].copyTo(&into.Endpoints[i])
		if via := s.members[i].via; via != nil {
			into.Endpoints[i].Via = via.link.Name
		}
	}
}

func (ep *endpoint) copyTo(out *Endpoint) {
	out.GID, out.QPN, out.LID, out.PKey = ep.gid, ep.qpn, ep.lid, ep.partition
	out.Rate, out.Kind, out.Via = ep.rate, ep.kind, ""
	out.IPs, out.Services = slices.Clip(ep.ips), nil
	if ep.services != nil {
		out.Services = slices.Clip(*ep.services)
	}
}
