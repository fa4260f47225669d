package bench

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
)

var profiles = flag.String("profiles", "", "a folder for the servers' CPU profiles")

const zone = "ib.internal."

// A server is a CoreDNS in a process of its own.
type server struct {
	b        *testing.B
	name     string
	port     string
	commands io.Writer
	replies  *bufio.Reader
}

// start runs a server with one directive, on so many cores, until the benchmark ends.
func start(b *testing.B, name, directive string, cores int) *server {
	b.Helper()
	if _, err := exec.LookPath("dnsperf"); err != nil {
		b.Skip("needs dnsperf")
	}
	s := &server{b: b, name: name, port: freePort(b)}
	cmd := exec.Command(os.Args[0])
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(),
		fmt.Sprintf("%s=%s:%s {\nbind 127.0.0.1\n%s\n}", corefileVariable, zone, s.port, directive),
		fmt.Sprintf("GOMAXPROCS=%d", cores))
	in, err := cmd.StdinPipe()
	check(b, err)
	out, err := cmd.StdoutPipe()
	check(b, err)
	check(b, cmd.Start())
	b.Cleanup(func() {
		in.Close()
		check(b, cmd.Wait())
	})
	s.commands, s.replies = in, bufio.NewReader(out)
	s.ask("cpu") // answered once it serves
	return s
}

// startIbarp runs the plugin with every host of a simulated cluster in its cache.
// No entry grows old during the benchmark.
func startIbarp(b *testing.B, hosts, cores int) *server {
	b.Helper()
	directive := fmt.Sprintf("ibarp {\nsimulate %d\ncapacity %d\nrefresh 1h\nstate %s\n}", hosts, 2*hosts, b.TempDir())
	s := start(b, fmt.Sprintf("ibarp-%d", hosts), directive, cores)
	if cached := s.ask("fill"); cached < int64(hosts-1) {
		b.Fatalf("the cache holds %d of %d hosts", cached, hosts)
	}
	return s
}

// discardPeers takes the simulated peers out of a warm server's heap, since a real server's
// collector would not have them to scan. No peer can answer then, so none may be asked.
func (s *server) discardPeers() {
	time.Sleep(time.Second) // The last lookups' questions may still be repeated.
	s.ask("discard")
	before := s.ask("packets")
	s.b.Cleanup(func() {
		if sent := s.ask("packets") - before; sent > 0 {
			s.b.Errorf("%s sent %d packets to peers that were gone, so use fewer -rounds", s.name, sent)
		}
	})
}

func (s *server) ask(command string) int64 {
	s.b.Helper()
	fmt.Fprintln(s.commands, command)
	var n int64
	if _, err := fmt.Fscanln(s.replies, &n); err != nil {
		s.b.Fatalf("%s gave no reply to %q: %v", s.name, command, err)
	}
	return n
}

func (s *server) cpu() time.Duration { return time.Duration(s.ask("cpu")) }

func (s *server) profile() {
	if *profiles != "" {
		s.ask("profile " + filepath.Join(*profiles, filepath.Base(s.b.Name())+"-"+s.name+".prof"))
	}
}

// warm asks for every name twice, because an answer that made the engine ask the fabric is not kept ready.
func (s *server) warm(names []string, qtype uint16, records int) [][]dns.RR {
	s.b.Helper()
	s.askForAll(names, qtype, records)
	return s.askForAll(names, qtype, records)
}

// askForAll returns the answer for every name. Each must have so many records.
func (s *server) askForAll(names []string, qtype uint16, records int) [][]dns.RR {
	s.b.Helper()
	const clients = 32
	answers := make([][]dns.RR, len(names))
	var group errgroup.Group
	for first := range clients {
		group.Go(func() error {
			var client dns.Client
			conn, err := client.Dial("127.0.0.1:" + s.port)
			if err != nil {
				return err
			}
			defer conn.Close()
			client.Timeout = 30 * time.Second
			for i := first; i < len(names); i += clients {
				m, _, err := client.ExchangeWithConn(new(dns.Msg).SetQuestion(names[i], qtype), conn)
				if err != nil {
					return err
				}
				if answers[i] = m.Answer; len(m.Answer) != records {
					return fmt.Errorf("%s: want %d records, got %v", s.name, records, m)
				}
			}
			return nil
		})
	}
	check(s.b, group.Wait())
	return answers
}

// hostNames returns the names of a simulated cluster's peers, shuffled so that
// queries do not walk through memory in order.
func hostNames(hosts int, withLegacy bool) []string {
	var names []string
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(hosts - 1) {
		if n := i + 2; withLegacy || n%4 != 0 {
			names = append(names, fmt.Sprintf("node%02d.%s", n, zone))
		}
	}
	return names
}

func writeLines(b *testing.B, lines []string) string {
	b.Helper()
	path := filepath.Join(b.TempDir(), "lines")
	check(b, os.WriteFile(path, joinLines(lines), 0o600))
	return path
}

func joinLines(lines []string) []byte { return []byte(strings.Join(lines, "\n") + "\n") }

func freePort(b *testing.B) string {
	b.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(b, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
