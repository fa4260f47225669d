package takeover

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

var twoRails = []string{twoPorts[0], "0/2 2 ffff 10.0.1.1/24"}

func TestSubnets(t *testing.T) {
	run(t, "an IP never moves to another rail", twoRails, func(w *world) {
		w.pull(0)
		w.pass(time.Hour)
		w.want()
		w.wantLogged("10.0.0.1 of ib0 cannot move")
	})
	run(t, "a port that returns stands in, if it has the same SM", twoPorts, func(w *world) {
		w.pull(0)
		w.pull(1)
		w.want()
		w.plug(1, 1)
		w.want(onIB1)
		w.pull(1)
		w.plug(1, 2)
		w.want()
	})
	run(t, "but not on a guess", twoPorts, func(w *world) {
		w.change(func() { w.silentSA = true })
		w.pull(0)
		w.want(onIB1)
		w.pull(1)
		w.plug(1, 1)
		w.want()
	})
	run(t, "and once the SA answers again", twoPorts, func(w *world) {
		w.change(func() { w.silentSA = true })
		w.pull(0)
		w.pull(1)
		w.plug(1, 1)
		w.change(func() { w.silentSA = false })
		w.pass(maxSMQueryPause)
		w.want(onIB1)
	})
}

// restartWithFirstPortDead pulls the first cable while no server runs.
func (w *world) restartWithFirstPortDead() {
	w.crash()
	w.pull(0)
	w.start()
}

func TestAPortThatIsDeadAtTheStart(t *testing.T) {
	run(t, "has its IPs copied, also after further restarts", twoPorts, func(w *world) {
		w.restartWithFirstPortDead()
		w.want(onIB1)
		w.crash()
		w.pass(time.Hour)
		w.want()
		w.start()
		w.want(onIB1)
	})
	run(t, "waits for a port that is dead too", twoPorts, func(w *world) {
		w.crash()
		w.pull(0)
		w.pull(1)
		w.start()
		w.pass(time.Hour)
		w.plug(1, 1)
		w.want(onIB1)
	})
	run(t, "waits for an interface that comes late", twoPorts, func(w *world) {
		w.crash()
		w.change(func() { w.unlisted = 2 })
		w.restartWithFirstPortDead()
		w.pass(time.Hour)
		w.change(func() { w.unlisted = 0 })
		w.want(onIB1)
	})
	run(t, "waits for an SA that is silent at first", twoPorts, func(w *world) {
		w.change(func() { w.silentSA = true })
		w.restartWithFirstPortDead()
		w.pass(30 * time.Second)
		w.want()
		w.change(func() { w.silentSA = false })
		w.pass(maxSMQueryPause)
		w.want(onIB1)
	})
	run(t, "follows an SM that failed over while a server ran", twoPorts, func(w *world) {
		w.pull(0)
		w.change(func() { w.interfaces[1].Port.SMLID = 7 })
		w.crash()
		w.pass(time.Hour)
		w.start()
		w.want(onIB1)
	})
	run(t, "stays down with no state folder", twoPorts, func(w *world) {
		w.stateDir = ""
		w.restartWithFirstPortDead()
		w.want()
	})
}

func TestSavedPairingsNeverJoinSeparateRails(t *testing.T) {
	wantNoCopy := func(w *world) {
		w.t.Helper()
		w.pass(time.Hour)
		w.wantCopiesMade(0)
	}
	run(t, "that were always separate", twoRails, func(w *world) {
		w.restartWithFirstPortDead()
		wantNoCopy(w)
	})
	run(t, "if the working port was moved while no server ran", twoPorts, func(w *world) {
		w.crash()
		w.plug(1, 2)
		w.restartWithFirstPortDead()
		wantNoCopy(w)
	})
	for name, silentSA := range map[string]bool{"": false, ", to a rail whose SA is silent": true} {
		run(t, "if the dead port had been moved"+name, twoPorts, func(w *world) {
			w.crash()
			w.plug(0, 2)
			w.change(func() { w.silentSA = silentSA })
			w.start()
			w.pass(smPatience)
			w.crash()
			w.change(func() { w.silentSA = false })
			w.restartWithFirstPortDead()
			wantNoCopy(w)
		})
	}
}

// The sample is what version 1 of the format looks like. It must stay readable.
func TestTheSampleOfPairingsIsReadAndWritten(t *testing.T) {
	sample, err := os.ReadFile(filepath.Join("testdata", pairingsFile))
	if err != nil {
		t.Fatal(err)
	}
	run(t, "written", twoPorts, func(w *world) {
		written, err := os.ReadFile(filepath.Join(w.stateDir, pairingsFile))
		if err != nil || string(written) != string(sample) {
			w.t.Errorf("wrote %s: %v", written, err)
		}
	})
	run(t, "read", twoPorts, func(w *world) {
		w.stateDir = w.t.TempDir()
		if err := os.WriteFile(filepath.Join(w.stateDir, pairingsFile), sample, 0o600); err != nil {
			w.t.Fatal(err)
		}
		w.restartWithFirstPortDead()
		w.want(onIB1)
	})
}
