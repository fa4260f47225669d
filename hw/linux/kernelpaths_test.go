package linux

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/internal/mad"
)

var (
	asked = hw.PathQuery{
		Port: hw.PortID{Device: "mlx5_0", Number: 2}, PKey: 0x8123,
		SGID: hw.NewGID(hw.DefaultPrefix, 0xa), DGID: hw.NewGID(hw.DefaultPrefix, 0xb),
	}
	confirmed = hw.Path{SGID: asked.SGID, DGID: asked.DGID, PKey: 0x8123, SLID: 7, DLID: 9, MTU: 4096, Rate: 100 * hw.Gbps, Lifetime: 18}
)

func lsHeader(use byte) []byte {
	header := make([]byte, lsHeaderLen)
	copy(header, "mlx5_0\x00what old kernels leave here")
	header[offLSPort], header[offLSUse] = 2, use
	return header
}

// lsQuery is rdma_cm's query, followed by more attributes.
func lsQuery(use byte, more ...netlink.Attribute) []byte {
	return withAttrs(lsHeader(use), func(e *netlink.AttributeEncoder) {
		e.Uint64(lsAttrMandatory|lsAttrServiceID, 0x01061c06)
		e.Bytes(lsAttrMandatory|lsAttrDGID, asked.DGID[:])
		e.Bytes(lsAttrMandatory|lsAttrSGID, asked.SGID[:])
		e.Uint16(lsAttrMandatory|lsAttrPKey, uint16(asked.PKey))
		e.Uint16(lsAttrMandatory|lsAttrQoSClass, 0)
		for _, attr := range more {
			e.Bytes(attr.Type, attr.Data)
		}
	})
}

func TestKernelQueries(t *testing.T) {
	plus := func(kind uint16, data ...byte) []byte {
		return lsQuery(lsUseGMP, netlink.Attribute{Type: kind, Data: data})
	}
	for name, test := range map[string]struct {
		body []byte
		want reason
	}{
		"for management":        {lsQuery(lsUseGMP), ""},
		"for all uses":          {lsQuery(lsUseAll), ""},
		"traffic class 0":       {plus(lsAttrMandatory|lsAttrTrafficClass, 0), ""},
		"an unknown option":     {plus(99, 1), ""},
		"IPoIB's":               {lsQuery(lsUseUnidirectional), declineUnidirectional},
		"a traffic class":       {plus(lsAttrMandatory|lsAttrTrafficClass, 96), declineQoS},
		"a QoS class":           {plus(lsAttrMandatory|lsAttrQoSClass, 1, 1), declineQoS},
		"unknown and mandatory": {plus(lsAttrMandatory|99, 1), declineUnsupported},
		"an unknown use":        {lsQuery(3), declineUnsupported},
		"no GIDs, no P_Key":     {lsHeader(lsUseAll), declineUnsupported},
		"a short GID":           {plus(lsAttrDGID, 1, 2, 3), declineMalformed},
		"a short header":        {lsHeader(lsUseAll)[:offLSUse], declineMalformed},
		"attributes cut off":    {lsQuery(lsUseAll)[:lsHeaderLen+20], declineMalformed},
	} {
		q, why := parseKernelQuery(test.body)
		same(t, name, why, test.want)
		if why == "" {
			same(t, name, q, kernelQuery{asked, 0x01061c06})
		}
	}
}

// A fakeKernel is the far end of an RDMA netlink socket.
type fakeKernel struct {
	requests, replies chan netlink.Message
	errs              chan error
	expired           chan struct{}
	closed            atomic.Bool
}

func newFakeKernel() *fakeKernel {
	return &fakeKernel{
		requests: make(chan netlink.Message), replies: make(chan netlink.Message, 2*maxKernelQueries),
		errs: make(chan error), expired: make(chan struct{}),
	}
}

func (k *fakeKernel) Receive() ([]netlink.Message, error) {
	select {
	case m := <-k.requests:
		return []netlink.Message{m}, nil
	case err := <-k.errs:
		return nil, err
	case <-k.expired:
		return nil, os.ErrDeadlineExceeded
	}
}

func (k *fakeKernel) Send(m netlink.Message) (netlink.Message, error) {
	k.replies <- m
	return m, nil
}

func (k *fakeKernel) SetReadDeadline(time.Time) error {
	close(k.expired)
	return nil
}

func (k *fakeKernel) Close() error {
	k.closed.Store(true)
	return nil
}

func (k *fakeKernel) ask(sequence uint32, body []byte) {
	k.requests <- netlink.Message{Header: netlink.Header{Type: lsResolvePath, Flags: netlink.Request, Sequence: sequence}, Data: body}
}

func TestGoldenAnswer(t *testing.T) {
	kernel := newFakeKernel()
	k := serveKernelPaths(kernel, func(_ context.Context, q hw.PathQuery) (hw.Path, bool) { return confirmed, q == asked })
	defer k.Close()
	kernel.ask(77, lsQuery(lsUseAll))

	lengthAndType, _ := binary.Append(nil, binary.NativeEndian, []uint16{76, 1})
	flags, _ := binary.Append(nil, binary.NativeEndian, []uint32{0x2b, 0})
	want := netlink.Message{Header: netlink.Header{Type: 0x1000, Sequence: 77}, Data: slices.Concat(lengthAndType, flags, unhex(`
		0000000001061c06 fe80000000000000000000000000000b fe80000000000000000000000000000a
		0009 0007 00000000 00 80 8123 0000 85 90 92 00 000000000000`))}
	if diff := cmp.Diff(want, <-kernel.replies); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	same(t, "answered", k.Stats().Answered, 1)
}

func TestAnUnknownRateCodeReachesTheKernel(t *testing.T) {
	const offRate = 4 + 8 + 55
	fromSA := mad.NewRecord(confirmed)
	fromSA[55] = 0x80 | 40
	kernel := newFakeKernel()
	k := serveKernelPaths(kernel, func(context.Context, hw.PathQuery) (hw.Path, bool) { return fromSA.Path(), true })
	defer k.Close()
	kernel.ask(1, lsQuery(lsUseAll))
	reply := <-kernel.replies
	if len(reply.Data) <= offRate || reply.Data[offRate] != fromSA[55] {
		t.Errorf("the reply is %+v", reply)
	}
}

func TestAListenerThatMayNotReplyLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kernel := newFakeKernel()
		k := serveKernelPaths(kernel, func(context.Context, hw.PathQuery) (hw.Path, bool) { return confirmed, true })
		defer k.Close()
		kernel.errs <- unix.ENOBUFS
		kernel.ask(1, lsQuery(lsUseAll))
		<-kernel.replies
		kernel.errs <- &netlink.OpError{Op: "receive", Err: unix.EPERM}
		synctest.Wait()
		if !kernel.closed.Load() {
			t.Fatal("it still listens, so the kernel holds every query for 2 s")
		}
		if err := k.Wait(); !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "CAP_NET_ADMIN") {
			t.Errorf("Wait: %v", err)
		}
	})
}

func TestOnlyTheExactPathIsGiven(t *testing.T) {
	for name, spoil := range map[string]func(*hw.Path){
		"unconfirmed":       func(*hw.Path) {},
		"a sibling port":    func(p *hw.Path) { p.DGID[15]++ },
		"another source":    func(p *hw.Path) { p.SGID[15]++ },
		"another partition": func(p *hw.Path) { p.PKey++ },
		"no rate":           func(p *hw.Path) { p.Rate = 0 },
	} {
		path := confirmed
		spoil(&path)
		isConfirmed := name != "unconfirmed"
		kernel := newFakeKernel()
		k := serveKernelPaths(kernel, func(context.Context, hw.PathQuery) (hw.Path, bool) { return path, isConfirmed })
		kernel.ask(5, lsQuery(lsUseAll))
		same(t, name, (<-kernel.replies).Header, netlink.Header{Type: lsResolvePath, Flags: lsFlagError, Sequence: 5})
		same(t, name, k.Stats().Declined["unconfirmed"], 1)
		same(t, "Close", k.Close(), nil)
	}
}

func TestSlowSourceNeverKeepsTheKernelWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kernel := newFakeKernel()
		k := serveKernelPaths(kernel, func(ctx context.Context, _ hw.PathQuery) (hw.Path, bool) {
			<-ctx.Done()
			return hw.Path{}, false
		})
		for n := range uint32(maxKernelQueries + 3) {
			kernel.ask(n, lsQuery(lsUseAll))
		}
		synctest.Wait()
		same(t, "declined at once", len(kernel.replies), 3)
		same(t, "busy", k.Stats().Declined["busy"], 3)
		time.Sleep(kernelPathDeadline)
		synctest.Wait()
		same(t, "declined by the deadline", len(kernel.replies), maxKernelQueries+3)

		kernel.ask(0, lsQuery(lsUseAll))
		same(t, "Close", k.Close(), nil)
		same(t, "declined on closing", len(kernel.replies), maxKernelQueries+4)
	})
}

func FuzzKernelQuery(f *testing.F) {
	f.Add(lsQuery(lsUseAll))
	f.Add(lsQuery(lsUseUnidirectional, netlink.Attribute{Type: lsAttrTrafficClass, Data: []byte{1}}))
	f.Fuzz(func(t *testing.T, body []byte) {
		q, why := parseKernelQuery(body)
		if why != "" {
			return
		}
		isIncomplete := q.SGID.IsZero() || q.DGID.IsZero() || q.PKey == 0
		if isIncomplete || body[offLSUse] == lsUseUnidirectional {
			t.Errorf("accepted %+v", q)
		}
	})
}
