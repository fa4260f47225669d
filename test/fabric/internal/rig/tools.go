package rig

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Modprobe loads modules of the guest's kernel.
func Modprobe(t testing.TB, modules ...string) {
	t.Helper()
	command := append([]string{"/mnt/kernel/tools/modprobe", "-d", "/mnt/kernel/root", "-a"}, modules...)
	start(t, "modprobe", nil, command...).Succeed()
}

// Rping connects to a peer with the stock rping, at an IP or a name. The peer
// reads data by RDMA and writes it back, and the client checks it.
func (h *Host) Rping(peer *Host, address string) {
	h.t.Helper()
	wildcard := "0.0.0.0"
	if strings.Contains(address, ":") {
		wildcard = "::"
	}
	server := peer.start("rping", "-s", "-a", wildcard)
	defer server.Kill()
	Eventually(h.t, func() error {
		if !strings.Contains(peer.Run("rdma", "resource", "show", "cm_id"), "LISTEN") {
			return errors.New("rping is not listening: " + server.Output())
		}
		return nil
	})
	client := h.start("rping", "-c", "-a", address, "-C", "2", "-V", "-v")
	status := client.Wait()
	output := client.Output()

	// After its last ping, rping closes its event channel while a thread still reads it.
	// If that thread runs before the process has ended, rping reports the closed channel and fails.
	closedItsChannel := strings.Contains(output, "rdma_get_cm_event: Bad file descriptor")
	dataWasWrong := strings.Contains(output, "mismatch")
	endedWell := status == 0 || (closedItsChannel && !dataWasWrong)
	pingedTwice := strings.Contains(output, "rdma-ping-1:")
	if !endedWell || !pingedTwice {
		h.t.Fatalf("rping from %s to %s failed, with status %d:\n%s", h.Name, address, status, output)
	}
}

// Listen starts a server on the host, and waits until it listens by TCP or by rdma_cm.
func (h *Host) Listen(command ...string) *Process {
	h.t.Helper()
	server := h.Start(command...)
	listening := regexp.MustCompile(fmt.Sprintf(`LISTEN.*\bpid[= ]%d\b`, server.cmd.Process.Pid))
	Eventually(h.t, func() error {
		if server.hasEnded() {
			h.t.Fatalf("%s has ended", server.name)
		}
		const listSockets = "ss -ltnp && rdma resource show cm_id"
		sockets := start(h.t, "ss", nil, "nsenter", "--net=/run/netns/"+h.Name, "sh", "-c", listSockets).Succeed()
		if !listening.MatchString(sockets) {
			return fmt.Errorf("%s is not listening:\n%s", server.name, sockets)
		}
		return nil
	})
	return server
}

// Ping pings an address until it answers.
func (h *Host) Ping(address string, options ...string) {
	h.t.Helper()
	Eventually(h.t, func() error {
		ping := h.start(append([]string{"busybox", "ping", "-c", "1", "-W", "2", address}, options...)...)
		if ping.Wait() != 0 {
			return errors.New(ping.Output())
		}
		return nil
	})
}

var saqueryField = regexp.MustCompile(`(?m)^\s*(\w+)\.+(\S+)$`)

// SAQuery returns the path from a port to a GID as saquery gives it, in the fields of a path record.
func (h *Host) SAQuery(from Port, gid, pkey string) Record {
	h.t.Helper()
	output := h.Run("saquery", "-C", from.Device(), "-P", strconv.Itoa(from.Number), "--pkey", pkey,
		"--sgid-to-dgid", from.GID()+"-"+gid)
	sa := map[string]string{}
	for _, field := range saqueryField.FindAllStringSubmatch(output, -1) {
		sa[field[1]] = field[2]
	}
	bits := func(name string, shift, width int) int {
		n, err := strconv.ParseUint(sa[name], 0, 32)
		if err != nil {
			h.t.Fatalf("saquery gave no %s:\n%s", name, output)
		}
		return int(n>>shift) & (1<<width - 1)
	}
	gigabits := map[int]string{2: "2.5", 3: "10", 4: "30", 5: "5", 6: "20", 7: "40"}
	return Record{
		"v": "ibpath1", "dev": from.Device(), "port": strconv.Itoa(from.Number),
		"sgid": sa["sgid"], "dgid": sa["dgid"], "slid": sa["slid"], "dlid": sa["dlid"],
		"pkey":   strings.ToLower(sa["pkey"]),
		"sl":     strconv.Itoa(bits("sl", 0, 4)),
		"mtu":    strconv.Itoa(128 << bits("mtu", 0, 6)),
		"rate":   gigabits[bits("rate", 0, 6)],
		"life":   strconv.Itoa(bits("pkt_life", 0, 6)),
		"tclass": strconv.Itoa(bits("tclass", 0, 8)),
		"flow":   strconv.Itoa(bits("hop_flow_raw", 8, 20)),
		"hop":    strconv.Itoa(bits("hop_flow_raw", 0, 8)),
	}
}
