package daemon

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
)

// hostNamePoll is how often the host name is read. DHCP or cloud-init may set it after ibarp has started.
const hostNamePoll = time.Second

// hostName returns "" if the name cannot be read. That is treated like any other unusable name.
func hostName() string {
	name, _ := os.Hostname()
	return name
}

// followHostName reads the host name until ctx ends, and calls changed each time it differs from the last reading.
func followHostName(ctx context.Context, last string, read func() string, changed func(string)) {
	tick := time.Tick(hostNamePoll)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		name := read()
		if name != last {
			last = name
			changed(name)
		}
	}
}

// nodeName returns a host name's first label, or "" if that cannot name a node.
func nodeName(hostname string) string {
	name, _, _ := strings.Cut(strings.ToLower(hostname), ".")
	if !query.ValidName(name) || name == "localhost" {
		return ""
	}
	return name
}
