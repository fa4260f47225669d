package sa

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

const (
	subscriptionTries = 3
	subscriptionPause = 500 * time.Millisecond
)

// A Subscriber subscribes one port to the SM's reports, and acknowledges them. Its methods may be called from many goroutines.
type Subscriber struct {
	transport Transport
	report    func(hw.Trap)

	mu      sync.Mutex
	lastTID mad.TID
	// awaited has the channel for the answer to each open request.
	awaited map[mad.TID]chan<- mad.Status
}

// NewSubscriber returns a Subscriber that sends through t, and passes each report to a function. It needs no closing.
func NewSubscriber(t Transport, report func(hw.Trap)) *Subscriber {
	return &Subscriber{transport: t, report: report, awaited: map[mad.TID]chan<- mad.Status{}}
}

// Subscribe is that of hw.TrapListener.
func (s *Subscriber) Subscribe(ctx context.Context) error {
	if err := s.request(ctx, mad.Subscription{Trap: mad.TrapOutOfService, Subscribe: true}); err != nil {
		return err
	}
	return s.request(ctx, mad.Subscription{Trap: mad.TrapInService, Subscribe: true})
}

// Unsubscribe is that of hw.TrapListener. The SA refuses to end a subscription that it does not have, so each is tried.
func (s *Subscriber) Unsubscribe(ctx context.Context) error {
	outErr := s.request(ctx, mad.Subscription{Trap: mad.TrapOutOfService})
	inErr := s.request(ctx, mad.Subscription{Trap: mad.TrapInService})
	return cmp.Or(outErr, inErr)
}

// request sends a subscription until the SA answers one of the tries.
func (s *Subscriber) request(ctx context.Context, subscription mad.Subscription) error {
	answers := make(chan mad.Status, subscriptionTries)
	failure := hw.ErrSASilent
	for range subscriptionTries {
		subscription.TID = s.await(answers)
		defer s.stopAwaiting(subscription.TID)
		if err := s.transport.Send(subscription.Encode()); err != nil {
			failure = fmt.Errorf("%w: %w", hw.ErrSASilent, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(subscriptionPause):
		case status := <-answers:
			return errorOf(status)
		}
	}
	return failure
}

func errorOf(status mad.Status) error {
	switch status {
	case mad.StatusOK:
		return nil
	case mad.StatusBusy:
		return errBusy
	}
	return fmt.Errorf("%w with status %#04x", hw.ErrSADeclined, status)
}

func (s *Subscriber) await(answers chan<- mad.Status) mad.TID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTID++
	s.awaited[s.lastTID] = answers
	return s.lastTID
}

// stopAwaiting returns the request's channel, or nil if it has had its answer.
func (s *Subscriber) stopAwaiting(tid mad.TID) chan<- mad.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	answers := s.awaited[tid]
	delete(s.awaited, tid)
	return answers
}

// Deliver takes a MAD from the SA, without keeping it. It ignores one that it cannot read.
func (s *Subscriber) Deliver(datagram []byte) {
	if trap, err := mad.DecodeReport(datagram); err == nil {
		_ = s.transport.Send(mad.AnswerToReport(datagram)) // If that is lost, the SA only repeats the report.
		if trap.Port != 0 {
			s.report(trap)
		}
		return
	}
	tid, status, err := mad.DecodeSubscriptionAnswer(datagram)
	if err != nil {
		return
	}
	if answers := s.stopAwaiting(tid); answers != nil {
		answers <- status
	}
}
