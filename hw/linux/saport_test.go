package linux

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

// A fakeSA is the SA behind the umad device of port a. It answers only the datagrams that are sent to its LID.
type fakeSA struct {
	*firmware
	port *saPort

	mu                      sync.Mutex
	lid                     byte
	refuses                 func(header []byte) error
	written                 [][]byte
	openDevices, reroutings int
}

type fakeUMAD struct {
	*fakeSA
	answers chan []byte
}

func withFakeSA(t *testing.T, test func(*testing.T, *fakeSA)) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeSA{firmware: newFirmware("a"), lid: 1, refuses: func([]byte) error { return nil }}
		s.port = newSAPort(tree{s.firmware}, portA, func() { s.locked(func() { s.reroutings++ }) })
		s.port.openUMAD = func() (*umad, error) {
			s.locked(func() { s.openDevices++ })
			return &umad{file: fakeUMAD{s, make(chan []byte, 1)}}, nil
		}
		defer s.port.close()
		test(t, s)
	})
}

func (s *fakeSA) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *fakeSA) query(t *testing.T) error {
	_, err := s.port.client.QueryPath(t.Context(), asked)
	return err
}

func (u fakeUMAD) Write(b []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	header := b[:umadHeaderLen]
	u.written = append(u.written, header)
	if err := u.refuses(header); err != nil {
		return 0, err
	}
	request, err := mad.DecodeRequest(b[umadHeaderLen:])
	if header[offUMADLID+1] == u.lid {
		response := mad.Response{TID: request.TID, Path: confirmed}
		u.answers <- slices.Concat(make([]byte, umadHeaderLen), response.Encode())
	}
	return len(b), err
}

func (u fakeUMAD) Read(b []byte) (int, error) {
	answer, ok := <-u.answers
	if !ok {
		return 0, os.ErrClosed
	}
	return copy(b, answer), nil
}

func (u fakeUMAD) Close() error {
	u.locked(func() { u.openDevices-- })
	close(u.answers)
	return nil
}

func TestTheUMADDeviceIsOpenOnlyWhileAnAnswerMayCome(t *testing.T) {
	withFakeSA(t, func(t *testing.T, s *fakeSA) {
		for range 3 {
			same(t, "query", s.query(t), nil)
			time.Sleep(sa.Lifetime - time.Millisecond)
			s.locked(func() { same(t, "open in use", s.openDevices, 1) })
		}
		time.Sleep(time.Second)
		s.locked(func() { same(t, "open when idle", s.openDevices, 0) })
		same(t, "a later query", s.query(t), nil)
	})
}

func TestAGRHIsSentOnlyWhereItIsRequired(t *testing.T) {
	withFakeSA(t, func(t *testing.T, s *fakeSA) {
		s.set("a", "gids/0", "fec0:0000:0000:0005:0000:0000:0000:0001")
		same(t, "an ordinary port", s.query(t), nil)
		same(t, "its GRH", s.written[0][32], 0)

		s.refuses = func(header []byte) error {
			if hasGRH := header[32] != 0; !hasGRH {
				return unix.EINVAL
			}
			return nil
		}
		same(t, "the first query", s.query(t), nil)
		same(t, "the second", s.query(t), nil)
		same(t, "writes", len(s.written), 4)
		if got := s.written[3][32:52]; !slices.Equal(got, unhex("01 00 00 00 fec0000000000005 0200000000000002")) {
			t.Errorf("the GRH is %x", got)
		}
	})
}

func TestOnlyALastingWriteErrorIsBlamedOnThePort(t *testing.T) {
	withFakeSA(t, func(t *testing.T, s *fakeSA) {
		s.refuses = func([]byte) error {
			if len(s.written) == 1 {
				return unix.ENOMEM
			}
			return nil
		}
		same(t, "after one failure", s.query(t), nil)

		s.refuses = func([]byte) error { return unix.EINVAL }
		if err := s.query(t); !errors.Is(err, hw.ErrNoSAAccess) || !strings.Contains(err.Error(), "port a/1: invalid argument") {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheRouteToTheSAIsReadOnlyWhenInDoubt(t *testing.T) {
	withFakeSA(t, func(t *testing.T, s *fakeSA) {
		for range 60 {
			same(t, "query", s.query(t), nil)
			time.Sleep(time.Second)
		}
		same(t, "readings in a busy minute", s.takeReads()[portFile("a", "sm_lid")], 2)

		same(t, "query", s.query(t), nil)
		s.locked(func() { s.lid = 9 })
		s.set("a", "sm_lid", "0x9")
		same(t, "after the SM has moved", s.query(t), nil)
		same(t, "reroutings", s.reroutings, 1)
	})
}

func TestAHungAdapterDoesNotHoldUpClosing(t *testing.T) {
	withFakeSA(t, func(t *testing.T, s *fakeSA) {
		release := s.hang("a", "sm_lid")
		defer release()
		if err := s.query(t); !errors.Is(err, hw.ErrSASilent) {
			t.Errorf("got %v", err)
		}
		s.port.close()
		same(t, "open devices", s.openDevices, 0)
	})
}
