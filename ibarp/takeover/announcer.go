package takeover

import "time"

// An announcer times the announcements of one IP. Peers depend on them, because
// rdma_cm uses a stale neighbour entry without checking it.
//
// The announcements come in a series, which starts afresh whenever the trigger changes.
type announcer struct {
	trigger   trigger
	startedAt time.Time
	// next is the time of the next announcement, and gap the pause that will follow it.
	next time.Time
	gap  time.Duration
	// awaitsCheck is set if the series may begin only once no rival has answered.
	awaitsCheck bool
	// begun is set by the series' first announcement, and ended after its last.
	begun, ended bool

	// mustCallHome is set while peers may still point at a copy. The IP is then
	// announced at home, even if takeover has been turned off.
	mustCallHome bool
}

// A trigger holds the facts whose change calls for a new series of announcements.
type trigger struct {
	// speaker is the link that serves the IP.
	speaker      *link
	speakerSince time.Time
	// The home link matters to a copy too. While it is up and has the IP, its kernel draws peers to it.
	homeSince time.Time
	upAtHome  bool
}

// announce keeps the IP's peers pointed at the copy or, if there is none, at the home link.
func (a *address) announce(plan *plan) {
	a.restartSeriesIfTriggered(plan.now)
	if a.standIn == nil {
		a.announceAtHome(plan)
		return
	}
	if a.standIn.Up() {
		a.checkForRival(plan, a.standIn)
		a.announceIfDue(plan, a.standIn)
	}
}

func (a *address) restartSeriesIfTriggered(now time.Time) {
	speaker := a.home
	if a.standIn != nil {
		speaker = a.standIn
	}
	old := a.announcer.trigger
	current := trigger{speaker: speaker, speakerSince: speaker.since, homeSince: a.home.since, upAtHome: a.isUpAtHome()}
	if current == old {
		return
	}

	// An IP that this host was not serving may have been given to another host meanwhile.
	servedElsewhere := old.speaker != nil && old.speaker != a.home
	awaitsCheck := speaker == a.home && a.isUpAtHome() && !servedElsewhere
	if awaitsCheck {
		a.check.startAfresh()
	}
	a.announcer = announcer{
		trigger:      current,
		startedAt:    now,
		next:         now,
		gap:          firstAnnounceGap,
		awaitsCheck:  awaitsCheck,
		mustCallHome: a.announcer.mustCallHome,
	}
}

// announceAtHome announces the IP for homeAnnounceTime, unless a rival answers.
func (a *address) announceAtHome(plan *plan) {
	series := &a.announcer
	if series.ended || !a.isUpAtHome() || a.unanswered {
		return
	}
	if plan.isDue(series.startedAt.Add(homeAnnounceTime)) {
		series.end()
		return
	}

	a.checkForRival(plan, a.home)
	if a.check.outcome == answered {
		if series.begun {
			plan.announce(a.home, a.ip(), a.check.rival) // This sends the rival's peers back to it.
		}
		series.end()
		return
	}
	if series.awaitsCheck && !series.begun && a.check.outcome == pending {
		return
	}
	a.announceIfDue(plan, a.home)
}

func (a *address) announceIfDue(plan *plan, speaker *link) {
	series := &a.announcer
	if plan.isDue(series.next) {
		plan.announce(speaker, a.ip(), speaker.Addr)
		series.begun = true
		series.next = plan.now.Add(series.gap)
		series.gap = min(2*series.gap, announceInterval)
	}
	plan.stepAt(series.next)
}

func (series *announcer) end() {
	series.ended = true
	series.mustCallHome = false
}
