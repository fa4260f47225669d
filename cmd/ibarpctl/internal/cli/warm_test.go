package cli

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/cmd/ibarpctl/internal/ask"
	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// delayPaths stands in front of a server, and fails so many of the first queries for paths as a slow SA would.
func delayPaths(t *testing.T, server string, failures int32) (address string) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var asked atomic.Int32
	handle := func(w dns.ResponseWriter, query *dns.Msg) {
		reply, err := dns.Exchange(query, server)
		if err != nil {
			t.Error(err)
			return
		}
		isForPath := dns.SplitDomainName(query.Question[0].Name)[0] == "_path"
		if isForPath && asked.Add(1) <= failures {
			reply = new(dns.Msg).SetRcode(query, dns.RcodeServerFailure).SetEdns0(dns.DefaultMsgSize, false)
			reply.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeNoReachableAuthority}}
		}
		_ = w.WriteMsg(reply)
	}
	started := make(chan struct{})
	front := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(handle), NotifyStartedFunc: func() { close(started) }}
	go func() { _ = front.ActivateAndServe() }()
	<-started
	t.Cleanup(func() { _ = front.Shutdown() })
	return conn.LocalAddr().String()
}

func TestWarmOutlastsASlowSA(t *testing.T) {
	server := plugintest.Start(t, "ib.internal", "simulate 4")
	slow := delayPaths(t, server.DNS, maxAttempts+1)
	newTool(t, server.Socket).expect("warm node02 --server "+slow, exitOK, "^warmed 1 of 1 host")
}

func TestWarmWaitsWhileTheSAMakesProgress(t *testing.T) {
	const step = warmPatience - time.Second
	for name, tt := range map[string]struct {
		answeredAfter []time.Duration
		wantWaiting   int
		wantTime      time.Duration
	}{
		"quick":       {[]time.Duration{0, 0}, 0, 0},
		"slow":        {[]time.Duration{step, 2 * step, 3 * step}, 0, 3 * step},
		"silent":      {[]time.Duration{time.Hour, time.Hour}, 2, warmPatience},
		"then silent": {[]time.Duration{step, time.Hour}, 1, step + warmPatience},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			results, err := warmInRounds(t.Context(), 2, len(tt.answeredAfter), func(_ context.Context, host int) warmResult {
				return warmResult{awaitsSA: time.Since(start) < tt.answeredAfter[host]}
			})
			waiting := slices.DeleteFunc(results, func(r warmResult) bool { return !r.awaitsSA })
			if took := time.Since(start); err != nil || len(waiting) != tt.wantWaiting || took != tt.wantTime {
				t.Errorf("%s: %d hosts still wait after %v: %v", name, len(waiting), took, err)
			}
		})
	}
}

func TestWhichAnswersAwaitTheSA(t *testing.T) {
	first, second := hw.NewGID(hw.DefaultPrefix, 1), hw.NewGID(hw.DefaultPrefix, 2)
	endpoints := []record.Address{{GID: first, Via: "ib0"}, {GID: second, Via: "ib1"}}
	for name, tt := range map[string]struct {
		paths []api.Path
		err   error
		took  time.Duration
		want  bool
	}{
		"both paths":             {[]api.Path{{DGID: first}, {DGID: second}}, nil, slowLookup, false},
		"a stale path":           {[]api.Path{{DGID: first}, {DGID: second, Stale: true}}, nil, 0, true},
		"one rail is slow":       {[]api.Path{{DGID: first}}, nil, slowLookup, true},
		"one rail has no access": {[]api.Path{{DGID: first}}, nil, 0, false},
		"paths are off":          {nil, nil, slowLookup, false},
		"the SA is silent":       {nil, fmt.Errorf("no paths: %w", ask.ErrSASilent), 0, true},
		"the link is down":       {nil, api.Errorf(api.TryAgain, "no link"), slowLookup, false},
	} {
		if got := awaitsSA(answer{Endpoints: endpoints, Paths: tt.paths}, tt.err, tt.took); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
