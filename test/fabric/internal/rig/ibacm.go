package rig

import (
	"fmt"
	"regexp"
)

// An ACM is rdma-core's ibacm on one host, with its default options.
type ACM struct {
	host *Host
	// folder serves ibacm as both /dev/infiniband and /run.
	folder string
}

// StartACM starts ibacm, with the host's name on both of its ports.
func (h *Host) StartACM() ACM {
	h.t.Helper()
	device := h.Ports[0].Device()
	addresses := h.f.File("acm-addresses."+h.Name, fmt.Sprintf("%[1]s %[2]s 1 default\n%[1]s %[2]s 2 default\n", h.Name, device))
	options := h.f.File("acm-options", "log_file stderr\n")
	acm := ACM{host: h, folder: h.t.TempDir()}

	// ibacm would take every HCA that it can open, so it sees only the devices of this one.
	const script = `
		cp -a "$VERBS" "$UMAD1" "$UMAD2" "$FOLDER"
		mount --bind "$FOLDER" /dev/infiniband
		mount --bind "$FOLDER" /run
		exec ibacm -P -O "$OPTIONS" -A "$ADDRESSES"`
	h.Start("env",
		fmt.Sprint("VERBS=/dev/infiniband/uverbs", h.Ports[0].hca), "UMAD1="+h.Ports[0].Umad(), "UMAD2="+h.Ports[1].Umad(),
		"FOLDER="+acm.folder, "OPTIONS="+options, "ADDRESSES="+addresses,
		"sh", "-ec", script)
	return acm
}

var acmeDLID = regexp.MustCompile(`dlid: (\d+)`)

// LID returns the destination LID of ibacm's path to a host, or an error with what ib_acme said.
func (a ACM) LID(peer *Host) (string, error) {
	a.host.t.Helper()
	const script = `mount --bind "$0" /run && exec ib_acme -f n -s "$1" -d "$2"`
	acme := a.host.start("sh", "-c", script, a.folder, a.host.Name, peer.Name)
	acme.Wait()
	found := acmeDLID.FindStringSubmatch(acme.Output())
	if found == nil {
		return "", fmt.Errorf("ib_acme: %s", acme.Output())
	}
	return found[1], nil
}
