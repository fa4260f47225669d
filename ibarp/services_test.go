package ibarp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// fakeListeners gives the answer that it has been told, and counts the questions.
type fakeListeners struct {
	mu    sync.Mutex
	addrs []netip.AddrPort
	err   error
	looks int
}

func (l *fakeListeners) Listening([]uint16, []netip.Addr) ([]netip.AddrPort, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.looks++
	return l.addrs, l.err
}

func (l *fakeListeners) set(err error, addrs ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	l.addrs = nil
	for _, addr := range addrs {
		l.addrs = append(l.addrs, netip.MustParseAddrPort(addr))
	}
}

func (l *fakeListeners) takeLooks() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	looks := l.looks
	l.looks = 0
	return looks
}

func runningWithListeners(t *testing.T, test func(*testing.T, *fixture, *fakeListeners)) {
	synctest.Test(t, func(t *testing.T) {
		listeners := new(fakeListeners)
		f := newFixture(t, Config{Listeners: listeners})
		go func() {
			if err := f.Run(t.Context()); err != nil {
				t.Error(err)
			}
		}()
		time.Sleep(10 * time.Second)
		f.takeSent()
		test(t, f, listeners)
	})
}

func (f *fixture) publish(iface string, service query.Service) (withdraw func()) {
	f.tb.Helper()
	withdraw, err := f.Publish(iface, service)
	if err != nil {
		f.tb.Fatal(err)
	}
	return withdraw
}

// wantAnnounced waits for 3 s, and compares the services in the last announcement. It fails if there was none.
func (f *fixture) wantAnnounced(want ...string) {
	f.tb.Helper()
	time.Sleep(3 * time.Second)
	announcements := slices.DeleteFunc(f.takeSent(), func(s sent) bool { return !s.Extended })
	if len(announcements) == 0 {
		f.tb.Fatalf("nothing was announced, want %q", want)
	}
	var got []string
	for i, endpoint := range announcements[len(announcements)-1].Record.Endpoints {
		for _, service := range endpoint.Services {
			got = append(got, fmt.Sprint(service.Name, " on ib", i))
		}
	}
	if !slices.Equal(got, want) {
		f.tb.Errorf("announced %q, want %q", got, want)
	}
}

func TestAPortIsOfferedWhileAndWhereSomethingListens(t *testing.T) {
	runningWithListeners(t, func(t *testing.T, f *fixture, listeners *fakeListeners) {
		f.publish("", query.Service{Name: "kv", Port: 7471})
		time.Sleep(time.Minute)
		if sent := f.takeSent(); len(sent) > 0 {
			t.Errorf("a service with no listener caused %d packets", len(sent))
		}
		if got := f.Stats().Withheld; got != 1 {
			t.Errorf("%d services are withheld, want 1", got)
		}

		listeners.set(nil, "0.0.0.0:7471")
		f.wantAnnounced("kv on ib0", "kv on ib1")
		listeners.set(nil, "10.0.1.1:7471")
		f.wantAnnounced("kv on ib1")
		listeners.set(nil, "127.0.0.1:7471", "0.0.0.0:7472")
		f.wantAnnounced()
		listeners.set(errors.New("hidden"))
		f.wantAnnounced("kv on ib0", "kv on ib1")
	})
}

func TestAServiceWithAListenerIsOfferedAsSoonAsItIsPublished(t *testing.T) {
	runningWithListeners(t, func(t *testing.T, f *fixture, listeners *fakeListeners) {
		listeners.set(nil, "[::]:7471")
		f.publish("ib1", query.Service{Name: "kv", Port: 7471})
		if got := f.Stats().Withheld; got != 0 {
			t.Errorf("%d services are withheld", got)
		}
		f.wantAnnounced("kv on ib1")
	})
}

func TestListenersAreLookedForOnlyWhileAPortIsPublished(t *testing.T) {
	runningWithListeners(t, func(t *testing.T, f *fixture, listeners *fakeListeners) {
		withdraw := f.publish("", query.Service{Name: "kv", Port: 7471})
		f.publish("ib0", query.Service{Name: "beacon", QPN: 0x123, QKey: 1})
		f.wantAnnounced("beacon on ib0")

		withdraw()
		synctest.Wait()
		listeners.takeLooks()
		time.Sleep(time.Hour)
		if looks := listeners.takeLooks(); looks > 0 {
			t.Errorf("%d looks with no port", looks)
		}

		f.publish("ib0", query.Service{Name: "kv", Port: 7471})
		listeners.set(nil, "0.0.0.0:7471")
		f.wantAnnounced("beacon on ib0", "kv on ib0")
	})
}
