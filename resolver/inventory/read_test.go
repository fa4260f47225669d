package inventory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestFormats(t *testing.T) {
	dump := []string{
		"alder [] {fe80::2:c903:0:a01 lid=11 rate=100} {fe80::2:c903:0:a02 lid=12 rate=100}",
		"cedar [] {fe80::2:c903:0:c11 lid=32 rate=100} {fe80::2:c903:0:c01 lid=31 rate=400}",
		"[] {fe80::2:c902:0:108 lid=40 rate=100}",
	}
	for name, want := range map[string][]string{
		"hosts":                 {"alder/alder-ib0/alder-ib1/head [10.0.0.1 10.0.1.1]", "birch [10.0.0.2 fd00::2]", "cedar-ib0 [10.0.0.3]"},
		"ibnetdiscover":         dump,
		"ibnetdiscover-grouped": dump,
		"ibnetdiscover-ports":   dump,
		"neigh": {
			"[10.0.0.2] {fe80::2:c903:0:b01 qpn=0x000208 10.0.0.2}",
			"[10.0.0.3 10.1.0.3] {fe80::2:c903:0:c01 qpn=0x000048 10.0.0.3} {fe80::2:c903:0:c01 qpn=0x000049 pkey=0x8001 10.1.0.3}",
		},
		"ibacm_hosts.data": {
			"birch [10.0.0.2] {fe80::2:c903:0:b01 qpn=0x000208 10.0.0.2}",
			"dogwood [fd00:1::4] {fec0::2:c903:0:d01 qpn=0x00004a pkey=0x8001 fd00:1::4}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inv, rep := load(t, sample(t, name))
			wantHosts(t, inv, want...)
			wantReport(t, rep, "")
		})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			s, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n"))
			return s
		}
	}
	for variant, change := range map[string]func(string) string{
		"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"byte-order mark": func(s string) string { return "\ufeff" + s },
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"tabs":            strings.NewReplacer(" ", "\t").Replace,
		"spaces":          strings.NewReplacer("\t", "    ", " ", "  ").Replace,
		"no-break spaces": strings.NewReplacer(" ", "\u00a0").Replace,
		"indented":        strings.NewReplacer("\n", " \n  ").Replace,
		"upper case":      strings.ToUpper,
		"lower case":      strings.ToLower,
		"blank lines":     strings.NewReplacer("\n", "\n\n \n").Replace,
		"comments":        strings.NewReplacer("\n", "\n# caf\xe9\n").Replace,
		"end comments":    strings.NewReplacer("\n", " # checked\n").Replace,
		"colours":         strings.NewReplacer("\n", "\x1b[0m\n\x1b[1;35m", " ", "\x1b[m\x1b[K ").Replace,
		"no last newline": strings.TrimSpace,
		"heading":         func(s string) string { return "Cluster export, March\nroot@head:~# cat nodes\n=====\nIP Name\n" + s },
		"twice":           func(s string) string { return s + "\ufeff" + lastSection(s) },
	} {
		for _, name := range samples {
			t.Run(variant+"/"+name, func(t *testing.T) {
				clean, _ := load(t, sample(t, name))
				got, rep := load(t, change(sample(t, name)))
				wantHosts(t, got, show(clean)...)
				if variant != "heading" {
					wantReport(t, rep, "")
				}
			})
		}
	}
}

// lastSection returns a text from its last [pkey] heading on, or all of it if it has none.
func lastSection(s string) string { return s[max(0, strings.LastIndex(s, "[pkey")):] }

func TestBadLineIsSkippedAndReported(t *testing.T) {
	for _, c := range []struct{ sample, line, cause string }{
		{"hosts", "10.0.0.256 elm", `"10.0.0.256" is not an IP address`},
		{"hosts", "10.0.0.7", "no name after the IP address"},
		{"hosts", "10.0.0.7 10.0.0.8", `"10.0.0.8" cannot be a host name`},
		{"hosts", strings.TrimSpace(neighbour("10.0.0.7", 1, 7)), "a line of ip neigh"},
		{"hosts", "10.0.0.7 guid", `"guid" cannot be a host name`},
		{"hosts", "10.0.0.7 \x1b[2Jelm", `"\x1b[2Jelm" cannot be a host name`},
		{"neigh", "10.0.0.7 dev ib0 lladdr 80:00:00:48:fe:80:00:00:00 STALE",
			`hardware address "80:00:00:48:fe:80:00:00:00" is not 20 hex bytes`},
		{"neigh", strings.TrimSpace(neighbour("10.0.0.7", 1, 0)),
			"hardware address 80:00:00:01:fe:80:00:00:00:00:00:00:00:00:00:00:00:00:00:00 has no port GUID"},
		{"neigh", "10.0.0.7 dev", "no link address and no state"},
		{"ibacm_hosts.data", "10.0.0.7 elm", `GID "elm" is not in IPv6 notation`},
		{"ibacm_hosts.data", "elm fe80::7 0x1000000", `QPN "0x1000000" is not 24 bits`},
		{"ibacm_hosts.data", "elm fe80::7 0x48 up", `flags "up" are not a byte`},
		{"ibacm_hosts.data", "10.0.0.256 fe80::7", `"10.0.0.256" cannot be a host name`},
		{"ibacm_hosts.data", "[pkey=storage]\nelm fe80::7", `P_Key "storage" is not 16 bits`},
		{"ibacm_hosts.data", "[pkey 8002\nelm fe80::7", "want [pkey=HEX]"},
		{"ibnetdiscover-ports", listed("elm HCA-1", 1, 7, 70000), `LID "70000" is not a 16-bit number`},
		{"ibnetdiscover-ports", listed("elm HCA-1", 1, 0, 7), "port 1 has no GUID yet"},
		{"ibnetdiscover-ports", "CA 7 1 0x0002c9", "not a line of ibnetdiscover"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			text := sample(t, c.sample)
			clean, _ := load(t, text)
			got, rep := load(t, text+c.line)
			wantHosts(t, got, show(clean)...)
			wantReport(t, rep, fmt.Sprintf("(a:%d: %s", strings.Count(text, "\n")+1, c.cause))
		})
	}
}

func TestHostsNamedLikeKeywords(t *testing.T) {
	inv, rep := load(t, "10.0.0.1 proxy\n10.0.0.2 probe\n10.0.0.3 dev\n")
	wantHosts(t, inv, "proxy [10.0.0.1]", "probe [10.0.0.2]", "dev [10.0.0.3]")
	wantReport(t, rep, "")
}

func TestBadAliasDoesNotCostTheHostItsName(t *testing.T) {
	inv, rep := load(t, "10.0.0.1 alder (spare) head\n")
	wantHosts(t, inv, "alder/head [10.0.0.1]")
	wantReport(t, rep, `a:1: "(spare)" cannot be a host name`)
}

func TestPortsOfAnUnreadableAdapterGoToNoOtherHost(t *testing.T) {
	inv, _ := load(t, `Ca 1 "H-1" # "alder HCA-1"
[1](1) "S-f"[1] # lid 1 lmc 0 "leaf" lid 9
Ca ? garbled
[1](2) "S-f"[2] # lid 2 lmc 0 "leaf" lid 9`)
	wantHosts(t, inv, "alder [] {fe80::1 lid=1}", "[] {fe80::2 lid=2}")
}

func TestSummaryIsBounded(t *testing.T) {
	_, rep := load(t, "10.0.0.1 alder\n"+strings.Repeat(strings.Repeat("x", 1000)+"\n", 500))
	wantReport(t, rep, "skipped 500 lines")
	wantReport(t, rep, "and 490 more")
	if n := len(rep.String()); n > 3000 {
		t.Errorf("summary has %d bytes", n)
	}
}

func TestDescriptionsThatNameNoHost(t *testing.T) {
	for _, description := range []string{
		"MT4119 ConnectX5   Mellanox Technologies", "MT25408 ConnectX Mellanox Technologies", "QLogic Infiniband HCA",
		"localhost HCA-1", "localhost.localdomain mlx5_0", "@ HCA-1", "(none) HCA-1", " HCA-1", "mlx5_0", "", "ip HCA-1",
	} {
		inv, rep := load(t, listed(description, 1, 7, 70)+listed("intel mlx5_0", 1, 8, 80))
		wantHosts(t, inv, "[] {fe80::7 lid=70}", "intel [] {fe80::8 lid=80}")
		wantReport(t, rep, "1 port with a factory")
	}
}

func TestOneDescriptionOnTwoAdapters(t *testing.T) {
	for _, text := range []string{
		listed("image HCA-1", 1, 1, 1) + listed("image HCA-1", 1, 2, 2),
		`Ca 2 "H-a" # "image HCA-1"
		[1](1) "S-f"[1] # lid 1 lmc 0 "leaf" lid 9
		Ca 2 "H-b" # "image HCA-1"
		[2](2) "S-f"[2] # lid 2 lmc 0 "leaf" lid 9`,
	} {
		inv, rep := load(t, text)
		wantHosts(t, inv, "[] {fe80::1 lid=1}", "[] {fe80::2 lid=2}")
		wantReport(t, rep, "2 ports with a factory, placeholder or repeated description")
	}
}

func TestUnassignedLIDIsUnknown(t *testing.T) {
	inv, _ := load(t, listed("alder HCA-1", 1, 1, 0)+listed("alder HCA-1", 2, 2, 65535))
	wantHosts(t, inv, "alder [] {fe80::1} {fe80::2}")
}

func TestRefusals(t *testing.T) {
	const procARP = "10.0.0.2         0x20        0x2         80:00:00:48:fe:80:00:00:00     *        ib0\n"
	for name, c := range map[string]struct{ text, want string }{
		"proc":         {"IP address       HW type     Flags       HW address            Mask     Device\n" + procARP, "`ip neigh`"},
		"proc, no top": {procARP, "cuts InfiniBand addresses short"},
		"arp":          {"? (10.0.0.2) at 80:00:00:48:fe:80:00:00:00 [infiniband] on ib0\n", "`ip neigh`"},
		"ibhosts":      {"Ca\t: 0x0002c90300000a00 ports 2 \"alder HCA-1\"\n", "no port GUIDs"},
		"JSON":         {`[{"dst":"10.0.0.2"}]`, "not in a known format"},
		"binary":       {"\x1f\x8b\x08\x00\x00", `line 1 is "\x1f\x8b\b\x00\x00"`},
		"empty":        {" \n", "the file is empty"},
		"long line":    {"10.0.0.1 alder\n#" + strings.Repeat("x", maxLineLen) + "\n", "line 2 is longer than the limit of 64 KiB"},
		"endless line": {strings.Repeat("x", 1<<20), "line 1 is longer than the limit of 64 KiB"},
	} {
		path := write(t, filepath.Join(t.TempDir(), "file"), c.text)
		_, err := Open(Config{Files: []string{path}})
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want the path and %q", name, err, c.want)
		}
	}
}

func TestAFileThatOnlyLooksLikeAnInventoryIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"# of one host\n10.0.0.2 mlx5_0 1 default\n10.0.1.2 mlx5_1 1 0xFFFF":   "give ibacm_hosts.data",
		"node02 mlx5_0 1 default\nnode02-1 mlx5_0 1 default":                   "ibacm_addr.cfg",
		"10.0.0.2 infiniband 80:00:00:48:fe:80:00:00:00 C ib0":                 "output of arp",
		"10.0.0.2 slots=8\n10.0.0.3 slots=8":                                   "ibarpctl warm --file",
		"10.0.0.2 4\n10.0.0.3 4":                                               "ibarpctl warm --file",
		"10.0.0.2 4 all.q@node02 UNDEFINED":                                    "ibarpctl warm --file",
		"default via 10.0.0.1 dev ib0\n10.0.0.5 dev ib0 scope link":            "output of ip route",
		"10.0.0.5 via 10.0.0.1 dev ib0":                                        "output of ip route",
		"10.0.0.2 ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB":                      "known_hosts",
		"10.0.0.2 STREAM node02\n10.0.0.2 DGRAM\n10.0.0.2 RAW":                 "getent hosts",
		"10.0.0.2 is alive\n10.0.0.3 is unreachable":                           "output of fping",
		"Switch : 0x0002c90200000100 ports 36 \"leaf1\" enhanced port 0 lid 1": "plain `ibnetdiscover`",
		`1 1[  ] ==( 4X 25.78125 Gbps Active/ LinkUp)==> 11 1[  ] "alder" ( )`: "output of iblinkinfo",
		"0x0002c90300000a01 0x000b 0x000b":                                     "guid2lid",
	} {
		_, err := read("a", text, new(report))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestOneOddLineDoesNotMakeAHostsFileALookalike(t *testing.T) {
	inv, _ := load(t, "10.0.0.1 stream\n10.0.0.2 birch\n10.0.0.3 cedar\n")
	wantHosts(t, inv, "stream [10.0.0.1]", "birch [10.0.0.2]", "cedar [10.0.0.3]")
	inv, rep := load(t, "IP address HW type Flags\n10.0.0.2 birch\n10.0.0.3 cedar\n")
	wantHosts(t, inv, "birch [10.0.0.2]", "cedar [10.0.0.3]")
	wantReport(t, rep, "skipped 1 line")
}

func TestLineAtTheLimitAndOnlyComments(t *testing.T) {
	inv, rep := load(t, "#"+strings.Repeat("x", maxLineLen-1)+"\r\n")
	wantHosts(t, inv)
	wantReport(t, rep, "")
}

func TestFilesThatAreNotRead(t *testing.T) {
	dir := t.TempDir()
	huge := write(t, filepath.Join(dir, "huge"), "10.0.0.1 alder\n")
	pipe := filepath.Join(dir, "pipe")
	if err := errors.Join(os.Truncate(huge, maxFileSize+1), syscall.Mkfifo(pipe, 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		huge:             "larger than the limit of 256 MiB",
		pipe:             "not a regular file",
		dir:              "not a regular file",
		dir + "/missing": "no such file",
	} {
		if _, err := Open(Config{Files: []string{path}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
