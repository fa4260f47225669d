package ibsim

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sa"
)

const (
	hosts   = 2500
	asker   = 1
	callers = 256 // lookups at once, the same for both settings
	rounds  = 7
)

// BenchmarkColdPaths fetches the path to every host, with the client's default
// cap and with one query in flight, as is ibacm's default. Rounds alternate, and
// their medians are reported. A lost or wrong path fails the benchmark.
func BenchmarkColdPaths(b *testing.B) {
	simulator := startFabric(b, hosts)
	port := attach(b, simulator, nodeName(asker))
	var ours, serial []float64
	var retries uint64
	for b.Loop() {
		for range rounds {
			client := port.newClient(sa.Config{})
			ours = append(ours, pathsPerSecond(b, client))
			retries += client.Stats().Retries
			serial = append(serial, pathsPerSecond(b, port.newClient(sa.Config{MaxInFlight: 1})))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "paths/s")
	b.ReportMetric(median(serial), "one-in-flight-paths/s")
	b.ReportMetric(median(ours)/median(serial), "times")
	b.ReportMetric(float64(retries), "retries")
}

// queryFor returns the query for the path from the asker to host n.
func queryFor(n int) hw.PathQuery {
	return hw.PathQuery{SGID: portGID(asker), DGID: portGID(n), PKey: hw.DefaultPKey}
}

func pathsPerSecond(b *testing.B, client *sa.Client) float64 {
	var lookups errgroup.Group
	lookups.SetLimit(callers)
	var owners sync.Map // the host of each LID
	start := time.Now()
	for n := range hosts {
		lookups.Go(func() error {
			path, err := client.QueryPath(b.Context(), queryFor(n))
			if err != nil {
				return fmt.Errorf("the path to %s: %w", nodeName(n), err)
			}
			_, taken := owners.LoadOrStore(path.DLID, n)
			if taken || path.DGID != portGID(n) {
				return fmt.Errorf("the path to %s is another host's: %+v", nodeName(n), path)
			}
			return nil
		})
	}
	must(b, lookups.Wait())
	return hosts / time.Since(start).Seconds()
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
