// Package timers has every duration of the engine, each with its reason.
// Many depend on each other, so they stand together.
package timers

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

// A lookup.
const (
	// Lookup bounds a lookup, and a question that the rate limits hold back.
	// It is well below the 5 s after which a stub resolver gives up.
	Lookup = 2 * time.Second
	// Miss covers all the tries of a question that nothing holds back.
	Miss = time.Second
	// RepliesSpread covers the replies of all a node's ports to one request.
	RepliesSpread = 10 * time.Millisecond
	// ReturnWait is how long a lookup waits for an endpoint that was found dead
	// long ago. If the endpoint is back, it answers with its siblings.
	ReturnWait = 2 * RepliesSpread
	// RecallWait is how long a lookup with nothing to serve waits for a dead endpoint that it has
	// asked by unicast. It leaves each of the two kernels the time to get a path.
	RecallWait = 100 * time.Millisecond
	// EngineLag is how long after its kernel an engine may answer, with the host's other ports.
	EngineLag = 200 * time.Millisecond
	// EngineWait is how long a lookup waits for an engine that probably is not there. That is one
	// on a host that is known only by its ports, or one that has taken a dead host's name.
	EngineWait = 400 * time.Millisecond
	// PortRest is how long a host that is known only by its ports is then left alone. If it becomes aware, it announces itself.
	PortRest = time.Minute
)

// Freshness.
const (
	// DefaultRefresh is the longest that anything is served without a check, unless the Corefile says otherwise.
	DefaultRefresh = 30 * time.Second
	// NarrowestWindow is how long an answer vouches for an endpoint while few are in use.
	NarrowestWindow = 3 * time.Second
	// WindowPerAware keeps a subnet's extended group to about 200 packets a second.
	WindowPerAware = 12 * time.Millisecond
	// WindowPerLegacy does the same for this host's unicast checks, with two ports to a host.
	WindowPerLegacy = 6 * time.Millisecond
	// Together is how close the answers for an endpoint's IPs must be to count as one answer.
	Together = time.Second
	// HoldDown is how long a port that has come back, ours or a peer's, is ranked last.
	// A port that flaps then does not drag its peers back and forth.
	HoldDown = 5 * time.Second
	// Lingering is how long a silent engine's record is still served, since the engine may only be stalled.
	Lingering = 10 * time.Second
	// Retirement is how long an incarnation's packets are ignored after its end. It is shorter
	// than a series of announcements, so a live incarnation that a late packet has displaced comes back.
	Retirement = 2500 * time.Millisecond
	// Forget is how long a node stays in the cache after its last word.
	Forget = time.Hour
	// ForgetSweep is the least time between two searches for such nodes.
	ForgetSweep = time.Minute
)

// Two claimants of one IP, name, GUID or endpoint.
const (
	// Contest gives the holder the time of one check to answer.
	Contest = Miss
	// ContestRest keeps the rival's answer to that check from starting the next contest.
	ContestRest = 5 * time.Second
	// SameAge is far above the delay of a packet. Claims that began this close together are
	// ordered by their incarnations, since hosts might not agree on which began first.
	SameAge = 500 * time.Millisecond
	// DefenceGap is the least time between a link's defences of our claim. It outlasts the
	// rival's ReplyGap, so two nodes that each think themselves older do not answer each other for ever.
	DefenceGap = 5 * ReplyGap
	// DefenceWait is how long a node with the younger claim waits for such a defence.
	DefenceWait = 2 * ReplyGap
)

// The tries of a question.
const (
	// Retry is the pause after a first try.
	Retry = 100 * time.Millisecond
	// QuietHeadStart lets an engine answer on the extended group before all kernels are asked by broadcast.
	QuietHeadStart = 10 * time.Millisecond
	// BusyHeadStart is the same while the group is busy, and engines are slow to get their turn.
	BusyHeadStart = 300 * time.Millisecond
	// AskEngineAgain follows a kernel's first answer. A first packet to a group is
	// often lost, so the host may be aware after all.
	AskEngineAgain = 150 * time.Millisecond
	// FirstRest is how long a question that went unanswered is not asked again.
	// Each further miss makes the rest three times as long.
	FirstRest = time.Second
	// ShortRest takes the place of a longer rest while few questions on the subnet are being repeated.
	ShortRest = 2 * time.Second
	// LongestRest bounds a rest, as twice the refresh period does.
	LongestRest = time.Minute
	// CachedMiss is how close lookups must follow each other to get a repeated miss at
	// once, while the question is asked again.
	CachedMiss = 2 * time.Second
)

// The pauses that follow each try of a question. Each series takes less than Miss.
var (
	// FullPauses is the usual series.
	FullPauses = []time.Duration{Retry, 200 * time.Millisecond, 250 * time.Millisecond, 330 * time.Millisecond}
	// NodePauses is for an engine's check. ShortPauses can follow it, or a long head start, within Miss.
	NodePauses  = []time.Duration{Retry, 120 * time.Millisecond, 130 * time.Millisecond}
	ShortPauses = []time.Duration{Retry, 200 * time.Millisecond, 250 * time.Millisecond}
	// UnicastPauses has more tries, because checks are frequent and a false death is costly.
	UnicastPauses = []time.Duration{
		50 * time.Millisecond, Retry, Retry, 150 * time.Millisecond, 200 * time.Millisecond, 280 * time.Millisecond,
	}
	// SinglePause is for a question that is asked once while its last miss stands.
	SinglePause = []time.Duration{330 * time.Millisecond}
	// PollPauses first waits for all the members of a pool.
	PollPauses = []time.Duration{Poll, 200 * time.Millisecond, 250 * time.Millisecond, 330 * time.Millisecond}
)

// The least time between this node's extended requests. Questions that arise meanwhile share the next request.
const (
	// AnsweredGap holds once the last request has been answered, so that a launcher's lookups are quick.
	AnsweredGap = time.Millisecond
	// QuietGap holds while it has not.
	QuietGap = 10 * time.Millisecond
	// BacklogGap holds while many questions are open, so that each request is full.
	BacklogGap = 25 * time.Millisecond
	// CrowdedGap holds while many nodes ask. Their questions and answers then serve us too.
	CrowdedGap = 100 * time.Millisecond
	// CrowdWindow is the period in which those nodes are counted.
	CrowdWindow = 200 * time.Millisecond
)

// Replies and announcements.
const (
	// ReplyGap is the least time between a link's replies. All hear each reply, so more would add nothing.
	ReplyGap = 100 * time.Millisecond
	// SharedReplyGap is the least time between the replies that a link sends to the group in place of
	// many by unicast. A job's hosts then share their checks, and a whole cluster cannot flood the group.
	SharedReplyGap = 7 * time.Second
	// Echo is how long one of our links may take to hear another. It is shorter than
	// Retry, so a question's second try does not leave by a link that has gone mute.
	Echo = 80 * time.Millisecond
	// AnnouncementGap merges a burst of changes into one announcement.
	AnnouncementGap = 20 * time.Millisecond
	// RejoiningPause is the time between repeats of a new record while our port may be out of its groups.
	// Peers that were out of theirs know it, and check before they trust us again.
	RejoiningPause = 15 * time.Second
	// ScatterPerPeer spreads the announcements of hosts that have all seen one event, up to WidestScatter.
	ScatterPerPeer = 500 * time.Microsecond
	WidestScatter  = 900 * time.Millisecond
)

// AnnouncementPauses outlast the time that a port usually takes to join its groups.
var AnnouncementPauses = []time.Duration{150 * time.Millisecond, 450 * time.Millisecond, 900 * time.Millisecond, 1500 * time.Millisecond}

// Pools.
const (
	// PollSpread scatters the members' replies, so that a thousand overflow nobody's socket.
	PollSpread = 80 * time.Millisecond
	// Poll covers all those replies.
	Poll = 130 * time.Millisecond
	// RejoiningPoll is the time between polls while members may be out of their groups.
	RejoiningPoll = 3 * time.Second
	// BestMemberAlone is how long a lookup checks only the best member, and FewMembers how long
	// only a few. It then checks all, so that a dead rack fits in one lookup.
	BestMemberAlone = 100 * time.Millisecond
	FewMembers      = 500 * time.Millisecond
)

// A restart of the subnet manager (SM).
const (
	// Rejoin is how long ports may take to rejoin their groups after the restart.
	// Each port keeps its carrier meanwhile, and discards every packet.
	Rejoin = 30 * time.Second
	// JoinPause covers IPoIB's longest pause between attempts to join, once the SM takes ports back.
	JoinPause = 17 * time.Second
	// FirstSATrial is when the new SM's SA is first tried. It leaves room for JoinPause within Rejoin.
	FirstSATrial = 8 * time.Second
	// SATrialGap is the time between further trials.
	SATrialGap = 5 * time.Second
	// SMPatience is how long a new SM is waited for if there is no sign of its work.
	SMPatience = 2 * time.Minute
)

// The subnet administrator (SA).
const (
	// SAQuery bounds a query, with its wait for a turn in the host's SA client.
	SAQuery = 3 * hw.SAQueryLifetime
	// SASlow is a delay that could make a peer's kernel miss our question, since the
	// kernel needs a path in order to reply. It allows for one query that is lost.
	SASlow = 400 * time.Millisecond
	// SASlowMemory is how long one slow answer makes the SA count as slow.
	SASlowMemory = 4 * time.Second
	// SATrialRest is how long after an answer the SA need not be tried.
	SATrialRest = time.Second
	// SABackoff is about how long the SA is left alone after a failure.
	SABackoff = time.Second
)

// Paths and NodeRecords.
const (
	// OptionalPath is how long a lookup waits for a path that it can do without.
	OptionalPath = 500 * time.Millisecond
	// RequiredPath is how long it waits for one that it was asked for. That leaves
	// the time to check an endpoint that has grown old meanwhile.
	RequiredPath = Lookup - 300*time.Millisecond
	// Refusal is how long the SA's "no records", or its refusal of a query, stands.
	Refusal = time.Second
	// StalePath is how long a path is served as stale while the SA is silent.
	StalePath = 2 * time.Minute
	// UnannouncedLID is how long the SA's word is served for a LID whose move nobody would announce.
	UnannouncedLID = 5 * time.Second
	// UnannouncedRefresh is when the path to such a port is asked for again, so that a steady user need not wait.
	UnannouncedRefresh = UnannouncedLID - time.Second
	// SurveyedPath is how old a path may be in a survey. No event tells a host that a bare port has died.
	SurveyedPath = time.Second
	// OutlierGap is the least time between queries for a peer whose path differed from that of its class.
	OutlierGap = 5 * time.Second
	// NodeRecord is how long a lookup waits to hear whose a LID is.
	NodeRecord = time.Second
	// NoNodeRecord is how long it is remembered that the SA knows no holder of a LID, or did not say.
	NoNodeRecord = 3 * time.Second
)

// The SA's table of all the paths from a port.
const (
	// Demand is the period in which single queries are weighed against a table. No path is renewed twice in it.
	Demand = UnannouncedRefresh
	// SubnetSize is how long a subnet is taken not to have grown, while its SA has yet to give a table.
	SubnetSize = 10 * time.Minute
	// FirstTablePause is how long no table is asked for after one has not come. It may only have been lost.
	// Each further failure makes the pause four times as long.
	FirstTablePause = 15 * time.Second
	// LongestTablePause bounds that pause, and follows a refusal at once.
	LongestTablePause = time.Hour
)

// The SM's reports of ports that come and go.
const (
	// ReportCopies covers the SA's repeats of a report, and the copies that other subscribers pass on.
	ReportCopies = 2 * time.Second
	// RelaySpread bounds a subscriber's random wait before it passes reports on.
	RelaySpread = 20 * time.Millisecond
	// RelayGap is the least time between its messages.
	RelayGap = 50 * time.Millisecond
)

// LogLine is the time between lines of the log, once a burst is used up.
const LogLine = 5 * time.Second

// ListenerPoll is the time between looks at who listens on the published ports. The kernel has no event for that.
const ListenerPoll = time.Second
