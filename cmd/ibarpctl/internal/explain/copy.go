package explain

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ibarp/coredns-ibarp/resolver/record"
)

const (
	// A line of more than maxLine is taken in pieces.
	maxLine = 1 << 20
	// Lines are read ahead, so that their lookups wait together.
	linesAhead, lookupsInFlight = 256, 64
	// An answer is not kept for long, since a log that is followed outlasts LIDs.
	answerLifetime, maxAnswers = 30 * time.Second, 1 << 16
)

// A Line is one of the log's, with its ending.
type Line struct {
	Text  []byte
	Notes []Note
}

// A Note has the ports that an ID stands for. Several are on separate rails.
type Note struct {
	ID
	// End is the offset after it in its line.
	End   int           `json:"end"`
	Ports []record.Port `json:"ports"`
}

// A Copier reads a log.
type Copier struct {
	// Ask returns the ports that have an ID, if any is known to.
	Ask    func(context.Context, ID) []record.Port
	Makers []Maker
}

type answer struct {
	ports []record.Port // once done is closed
	done  chan struct{}
	asked time.Time
}

type pendingLine struct {
	text     []byte
	mentions []mention
	answers  []*answer
	err      error
}

// Copy calls emit with each line as soon as its IDs have been looked up, until the log or ctx ends or emit fails.
func (c Copier) Copy(ctx context.Context, log io.Reader, emit func(Line) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan pendingLine, linesAhead)
	go c.read(ctx, log, lines) // nothing can interrupt a read, so nobody waits for it
	for {
		var pending pendingLine
		select {
		case <-ctx.Done():
			return ctx.Err()
		case pending = <-lines:
		}
		line := Line{Text: pending.text}
		for i, m := range pending.mentions {
			a := pending.answers[i]
			if <-a.done; len(a.ports) > 0 {
				line.Notes = append(line.Notes, Note{m.ID, m.end, a.ports})
			}
		}
		var err error
		if len(line.Text) > 0 {
			err = emit(line)
		}
		if err = cmp.Or(err, ctx.Err(), pending.err); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (c Copier) read(ctx context.Context, log io.Reader, lines chan<- pendingLine) {
	answers, _ := simplelru.NewLRU[ID, *answer](maxAnswers, nil) // only a size below one fails
	turns := make(chan struct{}, lookupsInFlight)
	for reader := bufio.NewReaderSize(log, maxLine); ; {
		text, err := reader.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
		line := pendingLine{text: slices.Clone(text), mentions: find(text, c.Makers), err: err}
		for _, m := range line.mentions {
			a, ok := answers.Get(m.ID)
			if !ok || time.Since(a.asked) > answerLifetime {
				turns <- struct{}{}
				a = &answer{done: make(chan struct{}), asked: time.Now()}
				answers.Add(m.ID, a)
				go func() {
					a.ports = c.Ask(ctx, m.ID)
					close(a.done)
					<-turns
				}()
			}
			line.answers = append(line.answers, a)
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
