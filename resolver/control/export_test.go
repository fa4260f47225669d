package control

// For tests in virtual time, which real sockets cannot take part in.
var ServeListener = serve

const (
	MaxClients     = maxClients
	MaxWatchers    = maxWatchers
	RequestTimeout = requestTimeout
	WriteTimeout   = writeTimeout
)
