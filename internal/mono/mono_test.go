package mono

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestNowFollowsVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := Now()
		if before.Sub(0) < 365*24*time.Hour {
			t.Errorf("Now() = %d: zero is not long ago", before)
		}
		time.Sleep(time.Hour)
		if now := Now(); now != before.Add(time.Hour) || now.Std().Sub(before.Std()) != time.Hour {
			t.Errorf("an hour took %v, and %v by Std", now.Sub(before), now.Std().Sub(before.Std()))
		}
	})
}

func TestJitterFillsItsRange(t *testing.T) {
	seen := map[time.Duration]bool{}
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		seen[Jitter(random, 4)] = true
	}
	if diff := cmp.Diff(map[time.Duration]bool{2: true, 3: true, 4: true, 5: true}, seen); diff != "" {
		t.Errorf("Jitter(4) (-want +got):\n%s", diff)
	}
}

func TestAgendaRunsOneDueTaskAtATime(t *testing.T) {
	var a Agenda
	var ran string
	a.At(30, func() { ran += "d" })
	a.At(10, func() { ran += "a"; a.At(15, func() { ran += "b" }) })
	a.At(20, func() { ran += "c" })
	for _, step := range []struct {
		now, next Time
		ran       string
	}{{9, 10, ""}, {10, 15, "a"}, {25, 20, "ab"}, {25, 30, "abc"}, {25, 30, "abc"}, {99, Never, "abcd"}, {99, Never, "abcd"}} {
		a.RunNext(step.now)
		if ran != step.ran || a.Next() != step.next {
			t.Fatalf("ran %q, and the next is due at %d; want %+v", ran, a.Next(), step)
		}
	}
}
