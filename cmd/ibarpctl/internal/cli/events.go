package cli

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

// fetchHistory returns the events that a request chooses, oldest first.
func (a *app) fetchHistory(ctx context.Context, req api.Request) ([]api.Event, error) {
	var lines [][]byte
	err := api.History(ctx, a.socket(), req, func(event []byte) { lines = append(lines, bytes.Clone(event)) })
	if err != nil {
		return nil, err
	}
	events := decodeEvents(lines)
	// The server numbers the events as it hears of them. Their times would be out of order if the clock was set back.
	byNumber := func(a, b api.Event) int { return cmp.Compare(a.Number, b.Number) }
	if !slices.IsSortedFunc(events, byNumber) {
		slices.SortFunc(events, byNumber)
	}
	return events, nil
}

// decodeEvents leaves out the lines that are damaged. A full history takes encoding/json
// over a second, so this uses its faster successor, on every core.
func decodeEvents(lines [][]byte) []api.Event {
	const batch = 4096
	events := make([]api.Event, len(lines))
	var decoding sync.WaitGroup
	for start := 0; start < len(lines); start += batch {
		decoding.Go(func() {
			for i := start; i < min(start+batch, len(lines)); i++ {
				if err := json.Unmarshal(lines[i], &events[i]); err != nil {
					events[i] = api.Event{}
				}
			}
		})
	}
	decoding.Wait()
	return slices.DeleteFunc(events, func(e api.Event) bool { return e.Type == "" })
}
