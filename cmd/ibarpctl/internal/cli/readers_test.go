package cli

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/resolver/client"
	"github.com/ibarp/coredns-ibarp/resolver/record"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// scantFiles makes up files that each tell a different part of what there is to know of a
// host, so that its records lack any mixture of fields. It returns the targets that they have.
func scantFiles(t *testing.T, random *rand.Rand) (paths, targets []string) {
	hosts, dump, neighbours, acm := []string{"#"}, []string{"#"}, []string{"#"}, []string{"#"}
	maybe := func(lines *[]string, format, target string, args ...string) {
		if random.IntN(2) == 0 {
			*lines, targets = append(*lines, strings.NewReplacer(args...).Replace(format)), append(targets, target)
		}
	}
	for n := 1; n <= 12; n++ {
		name := fmt.Sprint("host", n)
		for port := range []int{1, 1, 2, 9}[random.IntN(4)] {
			gid, ip := hw.NewGID(hw.DefaultPrefix, hw.GUID(0x7700_0000_0000_0000+n<<8+port)), fmt.Sprintf("10.44.%d.%d", port, n)
			guid, v6 := gid.GUID().String(), fmt.Sprintf("fd00:1111:2222:3333:4444:5555:%x:%x", n, port+1)
			values := []string{
				"NAME", name, "GUID", guid, "GID", gid.String(), "IP", ip, "V6", v6, "PORT", fmt.Sprint(port + 1),
				"LID", fmt.Sprint(random.IntN(3) * n), "LLADDR", hw.Addr{GID: gid, QPN: 0x48}.String(),
				"DEV", []string{"ib0", "ib0.8001", "ib0.002c"}[random.IntN(3)],
			}
			maybe(&hosts, "IP NAME", name, values...)
			maybe(&hosts, "V6 NAME", v6, values...)
			maybe(&dump, "CA LID PORT 0xGUID 4x EDR - SW 1 1 0xf ( 'NAME HCA-1' - 'leaf' )", guid, values...)
			maybe(&neighbours, "IP dev DEV lladdr LLADDR STALE", ip, values...)
			maybe(&acm, "NAME GID", name, values...)
			for extra := range random.IntN(2) * 8 { // more than a record holds
				maybe(&acm, fmt.Sprintf("fd00:7777:2222:3333:4444:%x:%x:%x GID", n, port, extra+1), guid, values...)
			}
		}
	}
	for _, lines := range [][]string{hosts, dump, neighbours, acm} {
		paths = append(paths, saved(t, "file", lines...))
	}
	return paths, slices.Compact(slices.Sorted(slices.Values(targets)))
}

// written returns the data of a name's records as they are on the wire.
func written(t *testing.T, server, name string, qtype uint16) (data []string) {
	t.Helper()
	reply, _, err := (&dns.Client{Net: "tcp"}).Exchange(new(dns.Msg).SetQuestion(name, qtype), server)
	if err != nil {
		t.Fatal(err)
	}
	for _, rr := range reply.Answer {
		switch rr := rr.(type) {
		case *dns.TXT:
			data = append(data, strings.Join(rr.Txt, ""))
		case *dns.RFC3597:
			data = append(data, rr.Rdata)
		}
	}
	return data
}

// wantRead checks that a reader has taken every record, and lost nothing of any.
func wantRead[R record.Address | record.Path | record.Service](t *testing.T, reader string, want []string, got []R, err error) {
	t.Helper()
	if errors.Is(err, client.ErrNotFound) {
		err = nil
	}
	if fmt.Sprint(got) != fmt.Sprint(want) || err != nil {
		t.Errorf("%s read %v, %v\nof %q", reader, got, err, want)
	}
}

func checkReaders(t *testing.T, server plugintest.Server, targets []string) (records []string) {
	t.Helper()
	app := client.Client{Resolver: client.ResolverAt(server.DNS)}
	for _, text := range targets {
		parsed, _ := query.Parse(text)
		name := parsed.DNSName(query.DefaultZone)
		want := written(t, server.DNS, name, dns.TypeTXT)
		addresses, err := app.Endpoints(t.Context(), text)
		wantRead(t, "the client", want, addresses, err)

		var binary []record.Address
		for _, data := range written(t, server.DNS, name, record.TypeAddress) {
			raw, _ := hex.DecodeString(data)
			address, err := record.ParseAddressRData(raw)
			wantRead(t, "the binary reader", nil, []record.Address(nil), err)
			binary = append(binary, address)
		}
		wantRead(t, "the binary reader", want, binary, nil)

		wantPaths := written(t, server.DNS, query.PathName(name), dns.TypeTXT)
		paths, err := app.Paths(t.Context(), text)
		wantRead(t, "the client", wantPaths, paths, err)

		serviceName, _ := query.ServiceName("kv", name)
		wantServices := written(t, server.DNS, serviceName, dns.TypeTXT)
		services, err := app.Services(t.Context(), "kv", text)
		wantRead(t, "the client", wantServices, services, err)

		line := "lookup " + text + either(len(wantServices) > 0, " --service kv", "")
		got := decode[struct{ Answers []answer }](newTool(t, server.Socket), line, exitOK).Answers[0]
		wantRead(t, "ibarpctl", want, got.Endpoints, nil)
		wantRead(t, "ibarpctl", wantServices, got.Services, nil)
		if len(got.Paths) != len(wantPaths) {
			t.Errorf("ibarpctl read %v of %q", got.Paths, wantPaths)
		}
		records = slices.Concat(records, want, wantPaths, wantServices)
	}
	return records
}

func wantAmong(t *testing.T, records []string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !slices.ContainsFunc(records, regexp.MustCompile(pattern).MatchString) {
			t.Errorf("no record was like %s, so that was not tried", pattern)
		}
	}
}

func TestOurReadersTakeEveryRecordFromFiles(t *testing.T) {
	var records []string
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			paths, targets := scantFiles(t, rand.New(rand.NewPCG(seed, 0)))
			server := plugintest.Start(t, query.DefaultZone, "interfaces none", "inventory "+strings.Join(paths, " "))
			records = append(records, checkReaders(t, server, targets)...)
		})
	}
	wantAmong(t, records, `^v=ib1 ip=`, `gid=\S+ pref=`, `lid=\d+ pref=`, `qpn=\S+ pkey=0x802c`, `^.{230,}$`)
}

func TestOurReadersTakeEveryRecordFromTheFabric(t *testing.T) {
	server := plugintest.Start(t, query.DefaultZone, "simulate 8")
	app := client.Client{Socket: server.Socket}
	publication, err := app.Publish(t.Context(), client.Offer{Name: "kv", Port: 7471})
	if err != nil {
		t.Fatal(err)
	}
	defer publication.Close()
	targets := []string{"node01", "node02", "node04", "10.0.1.3", "10.0.0.8", "0002c90300000052"}
	newTool(t, server.Socket).expect("warm "+strings.Join(targets, " "), exitOK)
	wantAmong(t, checkReaders(t, server, targets), "kind=aware", "kind=legacy", "^v=ibpath1", "^v=ibsvc1")
}
