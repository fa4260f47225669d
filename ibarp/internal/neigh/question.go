package neigh

import (
	"net/netip"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/self"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

// A Question is something that only the fabric can tell.
type Question struct {
	Target    query.Target
	Partition hw.PKey
	// about is Find for "who has it?". It keeps apart the two other questions that a GUID has.
	about Reason
}

// WhoIs asks, in every partition, for the node that has a name or a GUID, or for the members of a pool.
func WhoIs(target query.Target) Question { return Question{Target: target} }

// WhoHas asks for an IP.
func WhoHas(ip netip.Addr, partition hw.PKey) Question {
	return Question{Target: query.Target{IP: ip}, Partition: partition}
}

// IsAlive asks an aware node to answer from each of its endpoints.
func IsAlive(node hw.GUID, partition hw.PKey) Question {
	return Question{Target: query.Target{GUID: node}, Partition: partition, about: CheckNode}
}

// whose asks an endpoint for the record of its node.
func whose(ep *Endpoint) Question {
	return Question{Target: query.Target{GUID: ep.Port()}, Partition: ep.Partition, about: Identify}
}

// A Need is a Question, and why it is asked. The reason decides how it is asked.
type Need struct {
	Question
	Reason Reason
	// PeerHasPath is set if the peer's kernel can reply without first asking the SA for a path to us.
	PeerHasPath bool
	// Insist asks even for what has gone unanswered time and again.
	Insist bool
	// MayNotStart is set if the asker has too many searches open to start another.
	MayNotStart bool
	// Inconclusive is set if the question had all its tries, but we could not have heard an answer.
	Inconclusive bool
	// Asker pays for a search.
	Asker query.Asker
	// Since is when the asking began.
	Since mono.Time
	// Only, if it is not nil, has the endpoints to ask by unicast, since they may not hear the extended group.
	Only []Unicast
	// First has the endpoints to ask by unicast before the extended group is asked.
	First []Unicast
	// Holder, if set, had the IP. It is asked by unicast before everyone is asked by broadcast.
	Holder *Unicast
}

// A Unicast is an endpoint, and the link that reaches it.
type Unicast struct {
	From *self.Link
	To   hw.Addr
}

// A Reason is why a question is asked.
type Reason uint8

const (
	// Find is for a target that the cache lacks.
	Find Reason = iota
	// CheckNode is for an aware node that is due for a check.
	CheckNode
	// CheckIP is for an IP that is due, and that no engine vouches for.
	CheckIP
	// CheckAfresh is CheckIP, and also asks whether an engine has started there unheard.
	CheckAfresh
	// CheckKernel is for an endpoint that has not answered, although its node has.
	CheckKernel
	// CheckDemoted is for an endpoint whose node has not answered at all.
	CheckDemoted
	// Identify is for an endpoint that is flagged as aware, but has given no GUID.
	Identify
	// AskEngine is for a host whose kernel may only have been quicker to answer than its engine.
	AskEngine
)

// asksEngines reports whether a question for an IP also goes to the extended group.
func (r Reason) asksEngines() bool { return r == Find || r == CheckAfresh || r == CheckDemoted }
