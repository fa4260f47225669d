package api

import "context"

// History returns the stored events that a request's Since and Type choose, in the order of the server's files.
func History(ctx context.Context, socket string, req Request) ([]Event, error) {
	req.Op = OpHistory
	var events []Event
	err := Call(ctx, socket, req, func(reply Reply) error {
		if reply.Event != nil {
			events = append(events, *reply.Event)
		}
		return nil
	})
	return events, err
}
