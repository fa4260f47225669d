package daemon

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"testing/synctest"
)

// The ballast leans on how the runtime behaves. This tells when that has changed.
func TestBallastRaisesTheStartingStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer spawn(holdStackBallast)()
		synctest.Wait()
		runtime.GC()

		size := []metrics.Sample{{Name: "/gc/stack/starting-size:bytes"}}
		metrics.Read(size)
		if got := size[0].Value.Uint64(); got != 8<<10 {
			t.Errorf("goroutines start with %d bytes of stack", got)
		}
	})
}
