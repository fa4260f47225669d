package core

import "github.com/ibarp/coredns-ibarp/ibarp/query"

// Each lookup that waits holds a goroutine and its stack. Past these limits a lookup
// is refused at once, so that a flood of absent names cannot grow the process.
const (
	// The processes of a job may all wait for the same few peers.
	maxWaits        = 4096
	maxWaitsOfAsker = 3072
	// Fewer lookups may each have a search of their own. A live host answers
	// within milliseconds, so it takes a flood of absent names to reach this.
	maxSearches        = 2048
	maxSearchesOfAsker = 1024
)

// A quota counts lookups, in all and for each asker. No asker can use it all up.
type quota struct {
	limit, limitOfAsker int
	used                int
	usedBy              map[query.Asker]int
}

func newQuota(limit, limitOfAsker int) quota {
	return quota{limit: limit, limitOfAsker: limitOfAsker, usedBy: map[query.Asker]int{}}
}

func (q *quota) isFull(asker query.Asker) bool {
	return q.used >= q.limit || q.usedBy[asker] >= q.limitOfAsker
}

func (q *quota) take(asker query.Asker) {
	q.used++
	q.usedBy[asker]++
}

func (q *quota) give(asker query.Asker) {
	q.used--
	q.usedBy[asker]--
	if q.usedBy[asker] == 0 {
		delete(q.usedBy, asker)
	}
}
