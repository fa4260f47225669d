package api

import "context"

// History calls a function with the JSON of each stored event that a request's Since and Type choose. The server
// passes its lines on as they are stored, so one may be damaged. The function must not keep the bytes.
func History(ctx context.Context, socket string, req Request, each func(event []byte)) error {
	req.Op = OpHistory
	c, err := Open(ctx, socket, req)
	if err != nil {
		return err
	}
	defer c.Close()
	c.takeEvent = each
	_, err = c.Next(ctx)
	return err
}
