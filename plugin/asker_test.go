package plugin

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/coredns/coredns/plugin/test"
	"github.com/miekg/dns"
)

func TestAFloodFromOneClientLeavesRoomForAnother(t *testing.T) {
	inSettledCluster(t, func(t *testing.T, h *handler) {
		askFrom := func(client, name string) int {
			w := &lastReply{ResponseWriter: test.ResponseWriter{RemoteIP: client}}
			if _, err := h.ServeDNS(t.Context(), w, request(name, dns.TypeA)); err != nil {
				t.Error(err)
			}
			return w.reply.Rcode
		}
		var flood sync.WaitGroup
		defer flood.Wait()
		for n := range 1500 {
			flood.Go(func() { askFrom("10.244.0.1", fmt.Sprint("absent", n)) })
		}
		synctest.Wait()

		if rcode := askFrom("10.244.0.1", "one-more"); rcode != dns.RcodeServerFailure {
			t.Errorf("the flooding client got %s, want SERVFAIL", dns.RcodeToString[rcode])
		}
		if rcode := askFrom("10.244.0.2", "another"); rcode != dns.RcodeNameError {
			t.Errorf("another client got %s, want NXDOMAIN", dns.RcodeToString[rcode])
		}
	})
}
