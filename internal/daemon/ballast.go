package daemon

import (
	"context"
	"runtime"
	"sync"
)

// The ballast weighs 2 MiB, and outweighs a few hundred shallow goroutines.
const (
	ballastGoroutines = 256
	ballastFrame      = 6 << 10
)

// holdStackBallast makes new goroutines start with 8 KiB of stack, until ctx ends.
//
// CoreDNS answers each query on a new goroutine, and Go starts those with the
// average stack that the last garbage collection saw: 2 KiB in a quiet server. A
// lookup outgrows that twice, and the copying takes a fifth of a query's time.
// The runtime has no setting for this, so idle goroutines raise the average.
func holdStackBallast(ctx context.Context) {
	var idlers sync.WaitGroup
	for range ballastGoroutines {
		idlers.Go(func() {
			var frame [ballastFrame]byte
			<-ctx.Done()
			runtime.KeepAlive(&frame)
		})
	}
	idlers.Wait()
}
