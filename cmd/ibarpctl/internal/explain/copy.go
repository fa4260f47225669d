package explain

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const (
	// A line of more than maxLine bytes is copied in pieces.
	maxLine = 1 << 20
	// The copier reads this many lines ahead, so that their lookups can wait at the same time.
	linesAhead      = 256
	lookupsInFlight = 64
	// A log that is being followed can outlast a LID, so an answer is not kept for long.
	answerLifetime = 30 * time.Second
	maxAnswers     = 1 << 16
)

// A Line is one line of the log, with its ending.
type Line struct {
	Text  []byte
	Notes []Note
}

// Owners are the ports that an ID stands for.
type Owners struct {
	// Ports have the ID now, or had it at the time that the user asked for. If there are several, they are on separate rails.
	Ports []record.Port `json:"ports"`
	// Now has today's owners, where the history does not say whether they had the ID at that time.
	Now []record.Port `json:"now,omitempty"`
	// Earlier has those who no longer have the ID, newest first.
	Earlier []EarlierOwner `json:"earlier,omitempty"`
}

// An EarlierOwner has lost an ID. Until is zero if the history does not say when.
type EarlierOwner struct {
	record.Port
	Until time.Time `json:"until,omitzero"`
}

// All returns every port among the owners.
func (o Owners) All() []record.Port {
	all := slices.Concat(o.Ports, o.Now)
	for _, earlier := range o.Earlier {
		all = append(all, earlier.Port)
	}
	return all
}

// A Note has the owners of an ID in a line.
type Note struct {
	ID
	// End is the offset in the line at which the note belongs.
	End int `json:"end"`
	Owners
}

// A Copier reads a log, and looks up the IDs in it.
type Copier struct {
	// Ask returns the ports that an ID stands for, or none. Many goroutines call it at once.
	Ask func(context.Context, ID) Owners
	// Makers are those of this host's adapters. A number that starts like their GUIDs is taken for a GUID.
	Makers []Maker
}

// An answer is the result of a lookup that may still be running.
type answer struct {
	asked time.Time
	// done is closed once owners is set.
	done   chan struct{}
	owners Owners
}

// A pendingLine is a line whose lookups have been started.
type pendingLine struct {
	text     []byte
	mentions []mention
	// answers has an entry for each mention.
	answers []*answer
	// readErr is set for the last line. It is io.EOF at the end of the log.
	readErr error
}

// wait returns the line with its notes, once all its lookups have ended.
func (p pendingLine) wait() Line {
	line := Line{Text: p.text}
	for i, m := range p.mentions {
		a := p.answers[i]
		<-a.done
		if len(a.owners.All()) > 0 {
			line.Notes = append(line.Notes, Note{ID: m.ID, End: m.end, Owners: a.owners})
		}
	}
	return line
}

// Copy calls emit with each line as soon as its IDs have been looked up. It returns when
// the log ends, ctx ends or emit fails.
func (c Copier) Copy(ctx context.Context, log io.Reader, emit func(Line) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan pendingLine, linesAhead)
	// Nothing can interrupt a read, so Copy does not wait for this goroutine.
	go c.read(ctx, log, lines)

	for ctx.Err() == nil {
		var pending pendingLine
		select {
		case pending = <-lines:
		case <-ctx.Done():
			return ctx.Err()
		}
		if len(pending.text) > 0 {
			if err := emit(pending.wait()); err != nil {
				return err
			}
		}
		if errors.Is(pending.readErr, io.EOF) {
			return ctx.Err()
		}
		if pending.readErr != nil {
			return pending.readErr
		}
	}
	return ctx.Err()
}

// read starts the lookups of each line, and passes the line on.
func (c Copier) read(ctx context.Context, log io.Reader, lines chan<- pendingLine) {
	reader := bufio.NewReaderSize(log, maxLine)
	lookups := newLookups(c.Ask)
	for {
		text, err := reader.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
		line := pendingLine{text: slices.Clone(text), mentions: find(text, c.Makers), readErr: err}
		for _, m := range line.mentions {
			line.answers = append(line.answers, lookups.start(ctx, m.ID))
		}
		select {
		case lines <- line:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// lookups runs lookups in the background, and shares each answer among the mentions of its ID.
type lookups struct {
	ask     func(context.Context, ID) Owners
	answers *simplelru.LRU[ID, *answer]
	// running holds a token for each lookup in flight.
	running chan struct{}
}

func newLookups(ask func(context.Context, ID) Owners) *lookups {
	answers, _ := simplelru.NewLRU[ID, *answer](maxAnswers, nil) // Only a size below one fails.
	return &lookups{ask: ask, answers: answers, running: make(chan struct{}, lookupsInFlight)}
}

// start returns a recent answer for an ID, or starts a lookup. It waits while too many are in flight.
func (l *lookups) start(ctx context.Context, id ID) *answer {
	recent, ok := l.answers.Get(id)
	if ok && time.Since(recent.asked) <= answerLifetime {
		return recent
	}
	l.running <- struct{}{}
	a := &answer{asked: time.Now(), done: make(chan struct{})}
	l.answers.Add(id, a)
	go func() {
		a.owners = l.ask(ctx, id)
		close(a.done)
		<-l.running
	}()
	return a
}
