//go:build fabric

package takeover

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const (
	trials = 7
	giveUp = 10 * time.Second
)

// BenchmarkTakeover times, from the pull of a server's cable, the first new rping to its IP that works.
// It times the first announcement, which follows the copy, from the kernel's event. That has pulls of its
// own, since starting rping takes the emulated processors.
func BenchmarkTakeover(b *testing.B) {
	for _, way := range []string{"takeover", "bond", "none"} {
		b.Run(way, func(b *testing.B) { timeWay(b, way) })
	}
}

func timeWay(b *testing.B, way string) {
	f, _ := rig.Start(b)
	client, server := f.Host("a"), f.Host("b")
	ip := server.IB[0].IP
	switch way {
	case "takeover":
		server.Launch("takeover")
		awaitPairing(b, server)
	case "bond":
		server.Bond(ip + "/24")
	}
	server.Listen("rping", "-s", "-P", "-a", "0.0.0.0")
	connects := func() bool {
		rping := client.Start("timeout", "3", "rping", "-c", "-v", "-C", "1", "-a", ip)
		rping.Wait()
		return strings.Contains(rping.Output(), "rdma-ping-0:")
	}
	tap := client.IB[0].Tap()

	// trial pulls the cable, and plugs it in again once the time is known.
	trial := func(measure func(pulled, lost time.Time, heard <-chan time.Time) time.Duration) time.Duration {
		if !connects() {
			b.Fatal("rping fails before the pull")
		}
		time.Sleep(3 * time.Second) // the kernel holds back a carrier event that follows another
		lost, _ := server.IB[0].NextOutage()
		heard, pulled := tap.NextAnnouncement(ip, server.Ports[1]), time.Now()
		server.Ports[0].Pull()
		took := measure(pulled, <-lost, heard)
		server.Ports[0].Plug()
		server.IB[0].AwaitCarrier()
		if way == "takeover" {
			rig.Eventually(b, server.Holds(ip, "ib0"))
		}
		return took
	}

	var announced, connected []time.Duration
	b.ReportMetric(0, "ns/op")
	for range trials {
		took := trial(func(pulled, _ time.Time, _ <-chan time.Time) time.Duration {
			for time.Since(pulled) < giveUp {
				if connects() {
					break
				}
			}
			return time.Since(pulled)
		})
		if took >= giveUp {
			b.ReportMetric(milliseconds(giveUp), "ms-and-still-down")
			return
		}
		connected = append(connected, took)
		announced = append(announced, trial(func(_, lost time.Time, heard <-chan time.Time) time.Duration { return (<-heard).Sub(lost) }))
	}
	slices.Sort(announced)
	slices.Sort(connected)
	b.ReportMetric(milliseconds(announced[trials/2]), "ms-announced")
	b.ReportMetric(milliseconds(announced[trials-1]), "ms-announced-worst")
	b.ReportMetric(milliseconds(connected[trials/2]), "ms-rping")
	b.ReportMetric(milliseconds(connected[trials-1]), "ms-rping-worst")
}

func milliseconds(d time.Duration) float64 { return float64(d.Milliseconds()) }
