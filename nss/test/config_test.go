//go:build nss

package test

import (
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	const clean = "server 127.0.0.1:54\nreverse yes\nbare_names yes\nzone storage.example ib.internal\n"
	for name, content := range map[string]string{
		"clean":           clean,
		"from Windows":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"no last newline": strings.TrimSpace(clean),
		"in capitals":     strings.ToUpper(clean),
		"spaced":          "\n\n\t" + strings.NewReplacer(" ", " \t ", "\n", " \n\n  ").Replace(clean),
		"with comments":   "# café" + strings.Repeat(".", 10000) + "\n" + strings.ReplaceAll(clean, "\n", "# zone x\n"),
		"with last dots":  strings.NewReplacer("example", "example.", "internal", "internal.").Replace(clean),
		"over IPv6":       strings.Replace(clean, "127.0.0.1", "[::1]", 1),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			serve(t, "127.0.0.1:54", fabricRecords)
			serve(t, "[::1]:54", fabricRecords)
			h.configure(content)
			h.expect(results{
				"any node02":             "10.0.1.2",
				"any node02.ib.internal": "10.0.0.2",
				"reverse 10.0.1.2":       "node02.storage.example",
			})
			h.ibarp.expectNoQuestion()
		})
	}
}

func TestARunningProgramSeesAChange(t *testing.T) {
	h := newHost(t)
	program := h.start("lookup", "await", "node03")
	eventually(t, "the program has tried the site's DNS", func() bool { return len(h.site.questions()) > 0 })
	h.configure("bare_names yes")
	if got := program.wait(); got != "10.0.0.3" {
		t.Errorf("got %q", got)
	}
}

func TestAddressesKeepTheSitesNames(t *testing.T) {
	h := newHost(t)
	h.expect(results{"reverse 10.0.0.2": "node02-ib.site.example"})
	h.configure("reverse no")
	h.expect(results{"reverse 10.0.0.2": "node02-ib.site.example"})
	h.ibarp.expectNoQuestion()
}

// Only glibc's own DNS module applies the search list, so this is the way to keep bare names on one rail.
func TestBareNamesCanStayInAScope(t *testing.T) {
	h := newHost(t)
	h.ibarp.add("node02.ib1.via.ib.internal. A 10.0.1.2")
	h.configure("zone ib1.via.ib.internal ib.internal\nbare_names yes\n")
	h.expect(results{"any node02": "10.0.1.2", "any node02.ib.internal": "10.0.0.2"})
}

func TestAWrongFileTurnsTheModuleOffAndSaysWhy(t *testing.T) {
	h := newHost(t)
	for content, want := range map[string]string{
		"\n# ok\nzones ib.internal":    "line 3: a line starts with zone, server",
		"zone=ib.internal":             "line 1: a line starts with",
		"zone = ib.internal":           "line 1: zone takes",
		`zone "ib.internal"`:           "line 1: zone takes",
		"zone":                         "line 1: zone takes",
		"zone .":                       "line 1: zone takes",
		"zone a b c d e":               "line 1: zone takes one to four",
		"zone a\nzone b":               "line 2: an earlier line",
		"server 127.0.0.1":             "line 1: server takes",
		"server 127.0.0.1 1053":        "line 1: server takes",
		"server localhost:1053":        "line 1: server takes",
		"server ::1:1053":              "line 1: server takes",
		"server :":                     "line 1: server takes",
		"server 127.0.0.1:0":           "line 1: server takes",
		"server 127.0.0.1:66589":       "line 1: server takes",
		"server 127.0.0.1:4294968349":  "line 1: server takes",
		"bare_names":                   "line 1: bare_names takes yes or no",
		"reverse no thanks":            "line 1: reverse takes yes or no",
		"zone\u00a0ib.internal":        "line 1: it has a character that is not ASCII",
		"\xff\xfez\x00o\x00n\x00e\x00": "UTF-16",
		"# old Mac\rzone other\r":      "carriage return",
	} {
		h.configure(content)
		h.expectReason(want)
		h.expect(results{"any node02.ib.internal": "EAI_NONAME", "any www": "192.0.2.80", "reverse 192.0.2.80": "www.site.example"})
	}

	must(t, os.Remove("/etc/ibarp/nss.conf"))
	must(t, os.Mkdir("/etc/ibarp/nss.conf", 0o755))
	h.expectReason("/etc/ibarp/nss.conf, line 1: Is a directory")
	must(t, os.RemoveAll("/etc/ibarp"))
	write(t, "/etc/ibarp", "")
	h.expectReason("cannot read /etc/ibarp/nss.conf: Not a directory")
	h.ibarp.expectNoQuestion()
}

func TestAWrongFileGoesToSyslogOnce(t *testing.T) {
	h := newHost(t)
	syslog, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "/dev/log"})
	must(t, err)
	defer os.Remove("/dev/log")
	defer syslog.Close()
	h.configure("zone\n")
	h.expect(results{"any www any www": "192.0.2.80\n192.0.2.80"})

	// If the next message after the module's is this marker, the module has sent only one.
	_, err = syslog.WriteTo([]byte("the end"), syslog.LocalAddr())
	must(t, err)
	must(t, syslog.SetReadDeadline(time.Now().Add(time.Minute)))
	for _, want := range []string{"libnss_ibarp: /etc/ibarp/nss.conf, line 1: zone takes", "the end"} {
		message := make([]byte, 1024)
		n, err := syslog.Read(message)
		if err != nil || !strings.Contains(string(message[:n]), want) {
			t.Fatalf("got %q, %v; want %q", message[:n], err, want)
		}
	}
}
