package simcluster_test

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/hw/sim"
	"github.com/ibarp/coredns-ibarp/ibarp"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// A world is a small cluster under a random schedule of faults.
type world struct {
	*lab
	*schedule
	floatingAt *host
	blackHoles map[*sim.Port]bool
	// believing lets an answer have the black holes that their own host vouches for.
	believing bool
	// confusedUntil is set when the packets of two incarnations may overtake each
	// other. The live one is then believed by its last announcement at the latest.
	confusedUntil time.Time

	mu sync.Mutex
	// ended holds when each fact stopped being true, or the zero time while it is.
	ended map[fact]time.Time
}

// A fact is that a live port has a QPN, or a LID. The two can be learned at different times.
type fact struct {
	gid hw.GID
	qpn hw.QPN
	lid hw.LID
}

// floating is the IP that moves from host to host, on the first rail.
var floating = netip.MustParsePrefix("10.0.9.9/16")

// A fault changes a host or one of its rails, and says what it did.
type fault func(w *world, h *host, rail int) string

// announcedFaults are those that an aware host can always tell its peers of.
var announcedFaults = []fault{pullSpareCable, plugCable, flap, moveLID, restartSM, restartEngine, moveIP, kernelChatter}

var allFaults = append([]fault{
	pullCable, plugCable, toggleBlackHole, toggleDeaf, stall, slowRejoin, silenceSA, slowSA, failOverSM, stopEngine, killEngine, powerOff, reboot, reboot,
}, announcedFaults...)

func pullCable(_ *world, h *host, rail int) string {
	h.port(rail).Unplug()
	return "cable pulled"
}

func pullSpareCable(w *world, h *host, rail int) string {
	if !w.carries(h.ib[1-rail]) {
		return ""
	}
	return pullCable(w, h, rail)
}

func plugCable(_ *world, h *host, rail int) string {
	h.port(rail).Plug()
	return "cable plugged"
}

func flap(w *world, h *host, rail int) string {
	for range 1 + w.random.IntN(5) {
		for _, flip := range []func(){h.port(rail).Unplug, h.port(rail).Plug} {
			flip()
			w.noteTruth()
			pass(w.upTo(200 * time.Millisecond))
		}
	}
	return "cable flapped"
}

func toggleBlackHole(w *world, h *host, rail int) string {
	port := h.port(rail)
	w.blackHoles[port] = !w.blackHoles[port]
	port.SetBlackHole(w.blackHoles[port])
	port.SetDeaf(false)
	return fmt.Sprint("black hole ", w.blackHoles[port])
}

// toggleDeaf counts as a black hole, since such a port is of as little use.
func toggleDeaf(w *world, h *host, rail int) string {
	port := h.port(rail)
	w.blackHoles[port] = !w.blackHoles[port]
	port.SetBlackHole(false)
	port.SetDeaf(w.blackHoles[port])
	return fmt.Sprint("deaf ", w.blackHoles[port])
}

func stall(w *world, h *host, _ int) string {
	d := w.upTo(5 * time.Second)
	h.Stall(d)
	return fmt.Sprint("stalled for ", d)
}

func slowRejoin(w *world, h *host, rail int) string {
	for _, each := range w.hosts {
		each.port(rail).SetRejoinTime(w.upTo(17 * time.Second))
	}
	return "ports slow to rejoin, " + restartSM(w, h, rail)
}

// moveLID swaps with a random host, so that the old LID leads to the wrong one.
func moveLID(w *world, h *host, rail int) string {
	other := w.anyHost()
	ours, theirs := h.ib[rail].State().Port.LID, other.ib[rail].State().Port.LID
	h.port(rail).SetLID(theirs)
	other.port(rail).SetLID(ours)
	w.noteTruth()
	return "LID swapped with " + other.name
}

func restartSM(w *world, h *host, rail int) string {
	defer w.rails[rail].RestartSM()
	return "SM restarted, " + moveLID(w, h, rail)
}

func failOverSM(w *world, _ *host, rail int) string {
	w.rails[rail].FailOverSM(hw.LID(100 + w.random.IntN(3)))
	return "SM failed over"
}

func silenceSA(w *world, _ *host, rail int) string {
	silent := w.random.IntN(2) == 0
	w.rails[rail].SilenceSA(silent)
	return fmt.Sprint("SA silent ", silent)
}

func slowSA(w *world, _ *host, rail int) string {
	perSecond := []int{0, 1, 5}[w.random.IntN(3)]
	w.rails[rail].LimitSA(perSecond)
	return fmt.Sprint("SA limited to ", perSecond)
}

func stopEngine(_ *world, h *host, _ int) string {
	h.stop()
	return "engine stopped"
}

func killEngine(_ *world, h *host, _ int) string {
	h.kill()
	return "engine killed"
}

func restartEngine(w *world, h *host, rail int) string {
	if time.Since(h.started) <= announcedJitter {
		w.confusedUntil = time.Now().Add(announcing)
	}
	how := []fault{stopEngine, killEngine}[w.random.IntN(2)](w, h, rail)
	cfg := ibarp.Config{Paths: []ibarp.PathMode{ibarp.PathsSA, ibarp.PathsDerive, ibarp.PathsAuto}[w.random.IntN(3)], Mark: w.random.IntN(4) == 0}
	h.start(cfg)
	return fmt.Sprintf("%s, then started with paths %d, mark %v", how, cfg.Paths, cfg.Mark)
}

func powerOff(_ *world, h *host, _ int) string {
	h.powerOff()
	return "powered off"
}

func reboot(w *world, h *host, rail int) string {
	h.powerOff()
	for _, i := range h.ib {
		i.SetQPN(hw.QPN(0x48+w.random.IntN(3)), hw.FlagConnected)
		i.Port().Plug()
	}
	if w.random.IntN(3) == 0 {
		return "rebooted"
	}
	return "rebooted, " + restartEngine(w, h, rail)
}

func moveIP(w *world, h *host, _ int) string {
	w.floatingAt.ib[0].RemoveIP(floating.Addr())
	w.floatingAt = h
	h.ib[0].AddIP(floating)
	if w.random.IntN(2) == 0 {
		return "floating IP taken"
	}
	h.ib[0].KernelAnnounce()
	return "floating IP taken, with gratuitous ARP"
}

func kernelChatter(w *world, h *host, rail int) string {
	ip := w.anyHost().ip(rail)
	h.ib[rail].KernelRequest(ip)
	return fmt.Sprint("kernel asked for ", ip)
}

func (w *world) anyHost() *host { return w.hosts[w.random.IntN(len(w.hosts))] }

func (w *world) carries(i *sim.Interface) bool {
	state := i.State()
	return state.Up() && !w.blackHoles[i.Port()]
}

// noteTruth brings the history of facts up to date.
func (w *world) noteTruth() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for f, ended := range w.ended {
		if ended.IsZero() {
			w.ended[f] = time.Now()
		}
	}
	for _, h := range w.hosts {
		for _, i := range h.ib {
			// A black hole is left to the final check: its own host vouches for it,
			// and only an asker that works on that rail can know better.
			if state := i.State(); state.Up() {
				w.ended[fact{gid: state.Addr.GID, lid: state.Port.LID}] = time.Time{}
				w.ended[fact{gid: state.Addr.GID, qpn: state.Addr.QPN}] = time.Time{}
			}
		}
	}
}

// wasTrueLately reports whether an endpoint was live as served within the bound on age.
func (w *world) wasTrueLately(e query.Endpoint) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	lately := func(f fact) bool {
		ended, ok := w.ended[f]
		return ok && (ended.IsZero() || time.Since(ended) <= expiry+lingering+deadline)
	}
	return lately(fact{gid: e.GID, qpn: e.QPN}) && (e.LID == 0 || lately(fact{gid: e.GID, lid: e.LID}))
}

func (w *world) awareHosts() []*host {
	return slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return h.engine == nil })
}
