package daemon

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/ibarp/coredns-ibarp/ibarp"
)

// hostNamePoll is how soon a name is noticed that DHCP or cloud-init sets after the start.
const hostNamePoll = time.Second

// hostName returns "" on failure, which is as good as an unusable name.
func hostName() string {
	name, _ := os.Hostname()
	return name
}

// followHostName calls changed whenever read gives another name than the last, until ctx ends.
func followHostName(ctx context.Context, last string, read func() string, changed func(string)) {
	for tick := time.Tick(hostNamePoll); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if name := read(); name != last {
			last = name
			changed(name)
		}
	}
}

// nodeName returns a host name's first label, or "" if that cannot name a node.
func nodeName(hostname string) string {
	name, _, _ := strings.Cut(strings.ToLower(hostname), ".")
	if !ibarp.ValidName(name) || name == "localhost" {
		return ""
	}
	return name
}
