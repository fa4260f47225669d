//go:build fabric

package packages

import "strings"

func requireIbarpctlToKnowTheModule(m machine) {
	m.t.Helper()
	for _, c := range []struct{ script, want string }{
		{"/usr/bin/ibarpctl doctor || true", "the host's resolver serves ib.internal"},
		{"echo zone >/etc/ibarp/nss.conf; /usr/bin/ibarpctl doctor || true; rm /etc/ibarp/nss.conf", "nss.conf, line 1: zone takes"},
		// This user may not use the control socket.
		{"setpriv --reuid 65534 --regid 65534 --clear-groups /usr/bin/ibarpctl lookup --no-paths node02", m.peer.IB[0].IP},
	} {
		if got := m.sh(c.script); !strings.Contains(got, c.want) {
			m.t.Errorf("%s: want %q in:\n%s", c.script, c.want, got)
		}
	}
}
