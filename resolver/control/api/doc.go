// Package api is the protocol of the control socket, and the client's end
// of it. It knows nothing of the engine.
//
// A connection carries one [Request] and then its replies, each a line of JSON.
// The last [Reply] has Done or Error set.
package api
