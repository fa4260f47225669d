// Package directory keeps the SA's NodeRecords, which say whose a LID is. It says
// which to use, which to ask for and which to wait for.
package directory

import (
	"errors"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/sahealth"
	"github.com/ibarp/coredns-ibarp/ibarp/internal/timers"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/mono"
)

const (
	// queryRate is the queries in a second after a burst of queryBurst. A scan of every LID must not bury the SA.
	queryRate  = 500
	queryBurst = 4096
	maxEntries = 16384
)

// A Directory holds the NodeRecords that all local ports have got.
type Directory struct {
	entries *simplelru.LRU[Question, entry]
	fetches map[Question]*Fetch
	limiter *rate.Limiter
	started []*Fetch
}

// A Question asks the SA of a local port whose a LID is.
type Question struct {
	From hw.PortID
	LID  hw.LID
}

// A Fetch is a query that is on its way to the SA.
type Fetch struct {
	Question
	SA      *sahealth.Health
	askedAt mono.Time
}

type entry struct {
	record  hw.NodeRecord
	err     error
	askedAt mono.Time
}

// New returns an empty Directory.
func New() *Directory {
	entries, _ := simplelru.NewLRU[Question, entry](maxEntries, nil) // Only a size below one fails.
	return &Directory{entries: entries, fetches: map[Question]*Fetch{}, limiter: rate.NewLimiter(queryRate, queryBurst)}
}

// Work returns the queries that were started since the last call.
func (d *Directory) Work() []*Fetch {
	started := d.started
	d.started = nil
	return started
}

// Flush forgets every record.
func (d *Directory) Flush() { d.entries.Purge() }

// A Requirement is what a lookup needs of a record.
type Requirement struct {
	// Began is the lookup's start. Whatever the SA has been asked since then is good enough.
	Began mono.Time
	// Refresh is the age at which a record is asked for again.
	Refresh time.Duration
	// HasMoved reports whether a record's port is known to have another LID by now.
	HasMoved func(hw.NodeRecord) bool
}

// A Result is a record or an error, for a lookup that cannot wait for a better one.
type Result struct {
	Record hw.NodeRecord
	// Err wraps hw.ErrNoPath if the SA says that no port has the LID.
	Err error
	// GoodUntil is how long the same lookup would get the same result, and ask nothing.
	GoodUntil mono.Time
	// Wait is the query that is worth waiting for until WaitUntil, or nil.
	Wait      *Fetch
	WaitUntil mono.Time
}

// Find returns the record for a question, and asks the SA if it has none that is good.
func (d *Directory) Find(now mono.Time, q Question, sa *sahealth.Health, need Requirement) Result {
	if kept, ok := d.entries.Get(q); ok {
		result := Result{Record: kept.record, Err: kept.err, GoodUntil: kept.goodUntil(need.Refresh)}
		isGood := now < result.GoodUntil && kept.askedAt >= sa.SMRestartedAt && !need.HasMoved(kept.record)
		if isGood || kept.askedAt >= need.Began {
			return result
		}
	}
	fetch := d.fetches[q]
	if fetch == nil || fetch.askedAt < sa.SMRestartedAt {
		if allowed := d.limiter.AllowN(now.Std(), 1); !allowed {
			return Result{Err: query.ErrBusy}
		}
		fetch = &Fetch{Question: q, SA: sa, askedAt: now}
		d.fetches[q] = fetch
		d.started = append(d.started, fetch)
	}
	return Result{Err: query.ErrSASilent, Wait: fetch, WaitUntil: fetch.askedAt.Add(timers.NodeRecord)}
}

func (e entry) goodUntil(refresh time.Duration) mono.Time {
	if e.err != nil {
		refresh = min(refresh, timers.NoNodeRecord)
	}
	return e.askedAt.Add(refresh)
}

// Answered takes the outcome of a query, and returns what that shows of the SA.
func (d *Directory) Answered(now mono.Time, f *Fetch, record hw.NodeRecord, err error) sahealth.News {
	if d.fetches[f.Question] != f {
		return sahealth.News{}
	}
	delete(d.fetches, f.Question)
	d.entries.Add(f.Question, entry{record: record, err: err, askedAt: f.askedAt})
	// A hardened SA drops these queries while it serves paths, so its silence here says nothing of its health.
	if errors.Is(err, hw.ErrSASilent) {
		return sahealth.News{}
	}
	return f.SA.Record(now, f.askedAt, err)
}
