package paths

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const refresh = 30 * time.Second

// A rig is a Table, its clock and its SA. As in the engine, no two steps have the same time.
type rig struct {
	*Table
	work Work
	now  mono.Time
}

func newRig(mode Mode) *rig {
	r := &rig{now: mono.Time(time.Hour)}
	r.Table = New(hw.PortID{Device: "mlx5_0", Number: 1}, hw.NewGID(hw.DefaultPrefix, 0x100), sahealth.New(rand.New(rand.NewPCG(1, 1))), mode, &r.work)
	return r
}

func legacy(port hw.GUID) Peer {
	return Peer{Dest: Dest{hw.NewGID(hw.DefaultPrefix, port), hw.DefaultPKey}, PKey: 0x7fff}
}

// aware advertises a LID that equals its port GUID.
func aware(port hw.GUID) Peer {
	peer := legacy(port)
	peer.LID, peer.MTU, peer.Rate, peer.Derivable = hw.LID(port), 4096, 100*hw.Gbps, true
	return peer
}

func at(peer Peer, lid hw.LID) Peer { peer.LID = lid; return peer }

func (r *rig) pass(d time.Duration) mono.Time { r.now = r.now.Add(d + 1); return r.now }

func (r *rig) route(to Peer) Result {
	return r.Route(r.pass(0), to, Requirement{Began: r.now, Refresh: refresh, MaxAge: 2 * refresh, Patience: 2 * time.Second})
}

// answer has the SA asked for a path whether or not that is due, and gives its answer.
func (r *rig) answer(to Peer, p hw.Path, err error) News {
	f := r.fetch(r.pass(0), to)
	return r.Answered(r.pass(0), f, to, p, err)
}

// describe makes a lookup, and says what it serves, and whether it asks and waits.
func (r *rig) describe(to Peer) string {
	r.work = Work{}
	v := r.route(to)
	text := fmt.Sprint("lid ", v.Path.DLID)
	switch {
	case v.Err != nil:
		text = map[error]string{query.ErrNoPath: "no path", hw.ErrSASilent: "silent", hw.ErrNoSAAccess: "no access"}[v.Err]
	case v.Stale:
		text += ", stale"
	}
	if len(r.work.Start) > 0 {
		text += ", asks"
	}
	if v.Wait != nil {
		text += fmt.Sprint(", waits ", v.WaitUntil.Sub(r.now).Round(time.Millisecond))
	}
	return text
}

func TestRoute(t *testing.T) {
	const (
		fresh, unknown, doubted = "lid 5", "silent, asks, waits 2s", "lid 5, stale, asks, waits 500ms"
		ms                      = time.Millisecond
	)
	old, announcing := legacy(5), aware(5)
	fail := func(err error) func(*rig) { return func(r *rig) { r.answer(legacy(6), hw.Path{}, err) } }
	refuse := func(r *rig) { r.answer(old, hw.Path{}, hw.ErrNoPath) }
	otherMoves := func(r *rig) { r.Learn(r.pass(0), at(aware(6), 7), true, false) }
	for name, tt := range map[string]struct {
		peer  Peer
		event func(*rig)
		after time.Duration
		want  string
	}{
		"fresh":                        {old, nil, refresh - ms, fresh},
		"due":                          {old, nil, refresh, "lid 5, asks"},
		"expired":                      {old, nil, 2 * refresh, doubted},
		"long unused":                  {old, nil, time.Hour, unknown},
		"an SM restart":                {announcing, func(r *rig) { r.SMRestarted(r.pass(0)); r.SMRestarted(1) }, 0, doubted},
		"a new local LID":              {old, func(r *rig) { r.Reset(Singly) }, 0, unknown},
		"forgotten":                    {old, func(r *rig) { r.Forget(old.Dest) }, 0, unknown},
		"it advertises the same LID":   {announcing, func(r *rig) { r.Learn(r.pass(0), at(old, 5), false, true) }, 0, fresh},
		"it advertises another":        {announcing, func(r *rig) { r.Learn(r.pass(0), at(old, 6), false, false) }, 0, unknown},
		"legacy, and a peer moves":     {old, otherMoves, 0, doubted},
		"aware, and a peer moves":      {announcing, otherMoves, 0, fresh},
		"the SA shows an untold move":  {old, func(r *rig) { r.answer(aware(6), hw.Path{DLID: 7}, nil) }, 0, doubted},
		"aware, and an untold move":    {announcing, func(r *rig) { r.answer(aware(6), hw.Path{DLID: 7}, nil) }, 0, fresh},
		"refused":                      {old, refuse, 999 * ms, "no path"},
		"refused a second ago":         {old, refuse, time.Second, unknown},
		"refused, and then it is back": {old, func(r *rig) { refuse(r); r.Learn(r.pass(0), at(old, 5), false, true) }, 0, unknown},
		"another is refused":           {old, fail(hw.ErrNoPath), 0, fresh},
		"fresh, and the SA is silent":  {old, fail(hw.ErrSASilent), 0, fresh},
		"due, and the SA is silent":    {old, fail(hw.ErrSASilent), refresh, doubted},
		"the SA has just failed":       {old, func(r *rig) { r.pass(refresh); fail(hw.ErrSASilent)(r) }, 499 * ms, "lid 5, stale"},
		"silent for under two minutes": {old, fail(hw.ErrSASilent), 2*time.Minute - ms, doubted},
		"silent for two minutes":       {old, fail(hw.ErrSASilent), 2 * time.Minute, unknown},
		"no access":                    {old, func(r *rig) { r.Forget(old.Dest); fail(hw.ErrNoSAAccess)(r) }, 0, "no access"},
		"the SA is back from silence":  {old, func(r *rig) { fail(hw.ErrSASilent)(r); r.pass(1500 * ms); fail(hw.ErrNoPath)(r) }, 0, doubted},
	} {
		r := newRig(Singly)
		r.answer(tt.peer, hw.Path{DLID: 5}, nil)
		if tt.event != nil {
			tt.event(r)
		}
		r.pass(tt.after)
		if got := r.describe(tt.peer); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestALookupWhoseChecksWereSlowStillWaitsForItsPath(t *testing.T) {
	r := newRig(Singly)
	need := Requirement{Began: r.now, Refresh: refresh, MaxAge: 2 * refresh, Patience: timers.RequiredPath}

	result := r.Route(r.pass(timers.RequiredPath), legacy(5), need)
	if result.Wait == nil || result.WaitUntil <= r.now {
		t.Errorf("the lookup does not wait for the query that it has just started: %+v", result)
	}
}

func TestLookupsShareAQueryAndGetItsWholeAnswer(t *testing.T) {
	r, to := newRig(Singly), legacy(5)
	f, asked := r.route(to).Wait, r.now
	if r.route(to).Wait != f || len(r.work.Start) != 1 || f.Query != (hw.PathQuery{Port: r.Port, SGID: r.SGID, DGID: to.GID, PKey: 0x7fff}) {
		t.Fatalf("%d queries, the first %+v", len(r.work.Start), f.Query)
	}
	p := hw.Path{SGID: r.SGID, DGID: to.GID, SLID: 1, DLID: 5, PKey: 0x7fff, MTU: 2048, Rate: 3, FlowLabel: 4, SL: 6, Lifetime: 7, TrafficClass: 8, HopLimit: 9}
	r.Answered(r.pass(time.Second), f, to, p, nil)
	recheck := Requirement{Began: asked, Refresh: refresh, Recheck: true}
	if diff := cmp.Diff(Result{Route: query.Route{Path: p, Port: r.Port}, Confirmed: asked, GoodUntil: asked.Add(refresh)}, r.route(to)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for _, waits := range []bool{false, true} {
		if v := r.Route(r.now, to, recheck); (v.Wait != nil) != waits {
			t.Errorf("a recheck that began %v after the query gets %+v", recheck.Began.Sub(asked), v)
		}
		recheck.Began++
	}
}

func TestOvertakenAnswerIsDropped(t *testing.T) {
	to := aware(5)
	for name, overtake := range map[string]func(*rig){
		"Reset":       func(r *rig) { r.Reset(Singly) },
		"SMRestarted": func(r *rig) { r.SMRestarted(r.now) },
		"Cancel":      func(r *rig) { r.cancel(r.fetches[to.Dest]) },
		"Learn":       func(r *rig) { r.Learn(r.now, at(to, 6), true, false) },
	} {
		r := newRig(Singly)
		f := r.route(to).Wait
		overtake(r)
		r.route(to)
		news := r.Answered(r.pass(0), f, to, hw.Path{DLID: 5}, nil)
		if _, kept := r.Peek(r.now, to, refresh); kept || news != (News{}) || !slices.Equal(r.work.Cancel, []*Fetch{f}) {
			t.Errorf("%s: kept %t, news %+v, %d cancelled", name, kept, news, len(r.work.Cancel))
		}
	}
}

func TestNews(t *testing.T) {
	answered := sahealth.News{Answered: true}
	r := newRig(Singly)
	for i, step := range []struct {
		lid  hw.LID
		err  error
		want News
	}{
		{5, nil, News{News: answered, LID: 5}},
		{0, fmt.Errorf("mlx5_0: %w", hw.ErrSASilent), News{News: sahealth.News{FellSilent: true}}},
		{0, hw.ErrSASilent, News{}},
		{6, nil, News{News: sahealth.News{Answered: true, SpokeAgain: true}, LID: 6, Moved: true}},
		{0, errors.New("umad failed"), News{}},
		{0, fmt.Errorf("mlx5_0: %w", hw.ErrNoPath), News{News: answered, Refused: true}},
	} {
		r.pass(2 * time.Second)
		got := r.answer(legacy(5), hw.Path{DLID: step.lid}, step.err)
		if step.want.SpokeAgain {
			step.want.SilentUntil = r.now
		}
		if got != step.want {
			t.Errorf("step %d: got %+v, want %+v", i, got, step.want)
		}
	}
}

func TestDeriving(t *testing.T) {
	r := newRig(Derive)
	r.answer(aware(1000), hw.Path{DLID: 1000, SL: 3}, nil)
	for user := hw.GUID(1); user <= 100; user++ {
		if v := r.route(aware(user)); v.Err != nil || v.Wait != nil || v.Path.DLID != hw.LID(user) || v.Path.DGID.GUID() != user || v.Path.SL != 3 {
			t.Fatalf("user %d gets %+v", user, v)
		}
		r.route(aware(user)) // it counts once
	}
	var asked []hw.GUID
	for _, f := range r.work.Start {
		asked = append(asked, f.Dest.GID.GUID())
	}
	if want := []hw.GUID{1000, 1, 4, 16, 64}; !slices.Equal(asked, want) {
		t.Errorf("the SA was asked for %d, want %d", asked, want)
	}

	expect := func(what string, to Peer, want string) {
		t.Helper()
		if got := r.describe(to); got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	slower, elsewhere := aware(201), aware(202)
	slower.Rate, elsewhere.Partition = 25*hw.Gbps, 0x8001
	for _, unlike := range []Peer{legacy(200), slower, elsewhere} {
		expect("an unlike peer", unlike, "silent, asks, waits 2s")
	}
	r.answer(aware(4), hw.Path{}, hw.ErrNoPath)
	r.answer(aware(1001), hw.Path{DLID: 1001, SL: 3}, nil)
	expect("a refused peer", aware(4), "no path")
	r.SMRestarted(r.pass(0))
	expect("after an SM restart", aware(2), "lid 2, stale, asks, waits 500ms")
	expect("another user then", aware(3), "lid 3, stale, waits 500ms")
	r.answer(aware(2), hw.Path{DLID: 2, SL: 3}, nil)
	expect("once the template is renewed", aware(3), "lid 3")

	if news := r.answer(aware(16), hw.Path{DLID: 16, SL: 4}, nil); !news.Mismatch {
		t.Errorf("another SL gives %+v", news)
	}
	expect("after a mismatch", aware(3), "silent, asks, waits 2s")
	r.Reset(Derive)
	if r.Deriving() {
		t.Error("a reset resumes deriving after a mismatch")
	}
}

func TestLateAnswerLeavesANewerTemplate(t *testing.T) {
	r := newRig(Derive)
	late := r.fetch(r.pass(0), aware(1))
	r.SA.SMRestartedAt = r.pass(0)
	r.answer(aware(2), hw.Path{DLID: 2}, nil)
	r.Answered(r.pass(0), late, aware(1), hw.Path{DLID: 1}, nil)
	if v := r.route(aware(3)); v.Err != nil || v.Stale || v.Wait != nil {
		t.Errorf("got %+v", v)
	}
}

func TestSilenceIsNotTheSAsWhileItAnswersOthers(t *testing.T) {
	r := newRig(Singly)
	lost := r.fetch(r.pass(0), aware(1))
	r.answer(aware(2), hw.Path{DLID: 2}, nil)
	news := r.Answered(r.pass(10*time.Second), lost, aware(1), hw.Path{}, hw.ErrSASilent)
	r.answer(aware(3), hw.Path{DLID: 3}, nil)
	if got := r.describe(aware(2)); news != (News{}) || got != "lid 2" {
		t.Errorf("the news is %+v, and another path gets %q", news, got)
	}
}

func TestAnyOfAPortsLIDsIsNoMove(t *testing.T) {
	for _, to := range []Peer{aware(8), legacy(8)} {
		r := newRig(Singly)
		to.LMC = 1
		for i, lid := range []hw.LID{9, 8, 9, 10} {
			if news := r.answer(to, hw.Path{DLID: lid}, nil); news.Moved != (lid == 10) {
				t.Errorf("advertising %v, answer %d of LID %v gives %+v", to.LID, i, lid, news)
			}
		}
	}
}

func TestPeersWithUnknownMTUsAreNotAlike(t *testing.T) {
	r := newRig(Derive)
	first, second := aware(1), aware(2)
	first.MTU, second.MTU = 0, 0
	r.answer(first, hw.Path{DLID: 1, MTU: 4096}, nil)
	if v := r.route(second); v.Derived || v.Wait == nil {
		t.Errorf("got %+v", v)
	}
}

func TestADeclinedQueryConcernsOnePath(t *testing.T) {
	r := newRig(Singly)
	if news := r.answer(aware(1), hw.Path{}, hw.ErrSADeclined); news.FellSilent || news.Declined == nil {
		t.Errorf("got %+v", news)
	}
	if v := r.route(aware(1)); !errors.Is(v.Err, hw.ErrSADeclined) || v.Wait != nil {
		t.Errorf("just after: %+v", v)
	}
	if news := r.answer(aware(2), hw.Path{DLID: 2}, nil); !news.Answered || news.SpokeAgain || r.SA.SMRestartedAt != 0 {
		t.Errorf("another peer: %+v", news)
	}
	r.pass(timers.Refusal)
	if r.route(aware(1)).Wait == nil {
		t.Error("it is not asked for again")
	}
}
