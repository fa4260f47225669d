package rig

import (
	"fmt"
	"regexp"
)

// An ACM is rdma-core's ibacm on one host, with its default options.
type ACM struct {
	host *Host
	run  string
}

// StartACM starts ibacm, with the host's name on both of its ports.
func (h *Host) StartACM() ACM {
	h.t.Helper()
	device := h.Ports[0].Device()
	addresses := h.f.File("acm-addresses."+h.Name, fmt.Sprintf("%[1]s %[2]s 1 default\n%[1]s %[2]s 2 default\n", h.Name, device))
	options := h.f.File("acm-options", "log_file stderr\n")
	acm := ACM{h, h.t.TempDir()}

	// ibacm would take every HCA that it can open, so it gets a /dev with only this one.
	h.Start("sh", "-ec", `
		cp -a "/dev/infiniband/uverbs$3" "$4" "$5" "$0"
		mount --bind "$0" /dev/infiniband
		mount --bind "$0" /run
		exec ibacm -P -O "$1" -A "$2"`,
		acm.run, options, addresses, fmt.Sprint(h.Ports[0].hca), h.Ports[0].Umad(), h.Ports[1].Umad())
	return acm
}

var acmeDLID = regexp.MustCompile(`dlid: (\d+)`)

// LID returns the destination LID of ibacm's path to a host, or an error with what ib_acme said.
func (a ACM) LID(peer *Host) (string, error) {
	a.host.t.Helper()
	acme := a.host.start("sh", "-c", `mount --bind "$0" /run && exec ib_acme -f n -s "$1" -d "$2"`, a.run, a.host.Name, peer.Name)
	acme.Wait()
	found := acmeDLID.FindStringSubmatch(acme.Output())
	if found == nil {
		return "", fmt.Errorf("ib_acme: %s", acme.Output())
	}
	return found[1], nil
}
