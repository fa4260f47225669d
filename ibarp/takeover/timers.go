package takeover

import (
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// holdDown is how long a port must stay up to get its IPs back, so that a flapping cable moves them only once.
	holdDown = 10 * time.Second
	// rejoinTime is how long an active port may be without carrier, as it is while an SM restarts.
	rejoinTime = 30 * time.Second
	// renewInterval leaves a server that restarts most of a copy's lifetime.
	renewInterval = hw.CopyLifetime / 10
	// refusalPause is how long an interface is passed over after its kernel has refused a copy.
	refusalPause = 10 * time.Second

	// probeWait gives a rival the time to get a path to this host, and to answer.
	probeWait = 20 * time.Millisecond
	// An IP that another host has lately claimed gets carefulProbes probes, each followed by carefulProbeWait.
	// So neither a lost packet nor a slow answer puts the IP on two hosts.
	carefulProbes    = 3
	carefulProbeWait = 600 * time.Millisecond
	// checkInterval is the time between checks for a rival, while an IP waits for a stand-in or is announced.
	checkInterval = 10 * time.Second
	// claimMemory is how long a claim counts if no check disproves it. It outlasts two checks.
	claimMemory = 2*checkInterval + time.Second

	// Announcements start firstAnnounceGap apart. The gap then doubles up to announceInterval.
	firstAnnounceGap = 100 * time.Millisecond
	announceInterval = 10 * time.Second
	// homeAnnounceTime is how long an IP is announced at home. It outlasts an SM restart.
	homeAnnounceTime = time.Minute
)
