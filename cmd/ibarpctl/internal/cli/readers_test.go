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

// A fileSet has the lines of one inventory file in each format, and the targets that those lines name.
type fileSet struct {
	random                       *rand.Rand
	hosts, dump, neighbours, acm []string
	targets                      []string
}

// maybeAdd adds a line to a file with a chance of one half.
func (s *fileSet) maybeAdd(file *[]string, target, format string, args ...any) {
	if s.random.IntN(2) == 0 {
		*file = append(*file, fmt.Sprintf(format, args...))
		s.targets = append(s.targets, target)
	}
}

// addPort adds some of the lines that could describe one port of host n.
func (s *fileSet) addPort(n, port int) {
	name := fmt.Sprint("host", n)
	gid := hw.NewGID(hw.DefaultPrefix, hw.GUID(0x7700_0000_0000_0000+n<<8+port))
	guid := gid.GUID().String()
	ip := fmt.Sprintf("10.44.%d.%d", port, n)
	ipv6 := fmt.Sprintf("fd00:1111:2222:3333:4444:5555:%x:%x", n, port+1)
	lid := s.random.IntN(3) * n
	device := []string{"ib0", "ib0.8001", "ib0.002c"}[s.random.IntN(3)]

	s.maybeAdd(&s.hosts, name, "%s %s", ip, name)
	s.maybeAdd(&s.hosts, ipv6, "%s %s", ipv6, name)
	s.maybeAdd(&s.dump, guid, "CA %d %d 0x%s 4x EDR - SW 1 1 0xf ( '%s HCA-1' - 'leaf' )", lid, port+1, guid, name)
	s.maybeAdd(&s.neighbours, ip, "%s dev %s lladdr %v STALE", ip, device, hw.Addr{GID: gid, QPN: 0x48})
	s.maybeAdd(&s.acm, name, "%s %v", name, gid)
	// Half of the ports get more IPs than a record can hold.
	for extra := range s.random.IntN(2) * 8 {
		s.maybeAdd(&s.acm, guid, "fd00:7777:2222:3333:4444:%x:%x:%x %v", n, port, extra+1, gid)
	}
}

// incompleteFiles makes up inventory files that each know a random part of each host. So the
// hosts' records lack every mixture of fields. It also returns the targets that the files name.
func incompleteFiles(t *testing.T, random *rand.Rand) (paths, targets []string) {
	s := fileSet{random: random}
	portCounts := []int{1, 1, 2, 9}
	for n := 1; n <= 12; n++ {
		for port := range portCounts[random.IntN(len(portCounts))] {
			s.addPort(n, port)
		}
	}
	for _, lines := range [][]string{s.hosts, s.dump, s.neighbours, s.acm} {
		paths = append(paths, saved(t, "file", append(lines, "# the end")...))
	}
	slices.Sort(s.targets)
	return paths, slices.Compact(s.targets)
}

// written returns the data of a name's records as they are on the wire.
func written(t *testing.T, server, name string, qtype uint16) (data []string) {
	t.Helper()
	overTCP := dns.Client{Net: "tcp"}
	reply, _, err := overTCP.Exchange(new(dns.Msg).SetQuestion(name, qtype), server)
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

// checkReaders has each of our readers look up the targets, and returns the records that the server wrote.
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
			if err != nil {
				t.Errorf("the binary reader refused %s: %v", data, err)
			}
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

		line := "lookup " + text
		if len(wantServices) > 0 {
			line += " --service kv"
		}
		got := decode[lookupReport](newTool(t, server.Socket), line, exitOK).Answers[0]
		wantRead(t, "ibarpctl", want, got.Endpoints, nil)
		wantRead(t, "ibarpctl", wantServices, got.Services, nil)
		if len(got.Paths) != len(wantPaths) {
			t.Errorf("ibarpctl read %v of %q", got.Paths, wantPaths)
		}
		records = slices.Concat(records, want, wantPaths, wantServices)
	}
	return records
}

// wantAmong checks that the test has met a record of each shape.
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
			paths, targets := incompleteFiles(t, rand.New(rand.NewPCG(seed, 0)))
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
