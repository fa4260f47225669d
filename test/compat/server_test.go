//go:build compat

package compat

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// The inventory files that a confined Corefile reads.
var inventory = map[string]string{
	"hosts":             "10.0.0.8 storage\n",
	"ibnetdiscover.txt": "CA 7 1 0x0002c9030008a25b 4x EDR - SW 1 3 0x0002c90200000001 ( 'gpu7 HCA-1' - 'leaf1' )\n",
}

const socket = "control.sock"

// A server is a running coredns, in a folder of its own.
type server struct {
	*process
	folder       string
	dns, metrics string
}

// serve runs a Corefile, confined to loopback and to a folder, and waits until it answers.
func (v version) serve(t *testing.T, corefile string) *server {
	t.Helper()
	folder, err := os.MkdirTemp("", "ibarp") //nolint:usetesting // t.TempDir is too long for a socket
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(folder)) })
	write := func(name, text string) { check(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600)) }

	port := freePort(t)
	s := &server{folder: folder, dns: "127.0.0.1:" + port, metrics: "127.0.0.1:" + freePort(t)}
	write("Corefile", s.confine(t, corefile))
	for name, text := range inventory {
		write(name, text)
	}
	s.process = start(t, folder, v.program("coredns"), "-conf", "Corefile", "-dns.port", port)
	eventually(t, func() error {
		select {
		case <-s.ended:
			t.Fatal("the server refused the Corefile")
		default:
		}
		_, err := s.ask(dns.TypeSOA, "ib.internal.")
		return err
	})
	return s
}

var (
	dnsPort   = regexp.MustCompile(`:(1053|53) `)
	blockHead = regexp.MustCompile(`(?m)^\S.*\{\n(\s*bind 127\.0\.0\.1\n)?`)
	forward   = regexp.MustCompile(`(?m)^\s*forward .*`)
	listener  = regexp.MustCompile(`(?m)^\s*(health|ready|prometheus)\b.*`)
	control   = regexp.MustCompile(`(?m)^\s*control .*`)
	etcFile   = regexp.MustCompile(`/(etc|var)/\S*`)
)

// confine replaces a Corefile's addresses and paths, and keeps every line.
func (s *server) confine(t *testing.T, corefile string) string {
	t.Helper()
	for _, head := range blockHead.FindAllStringSubmatch(corefile, -1) {
		if head[1] == "" && !strings.HasPrefix(head[0], "#") {
			t.Fatalf("this block is not bound to loopback: %s", head[0])
		}
	}
	corefile = dnsPort.ReplaceAllString(corefile, " ")
	corefile = control.ReplaceAllString(corefile, "control "+socket)
	corefile = etcFile.ReplaceAllStringFunc(corefile, filepath.Base)
	corefile = listener.ReplaceAllStringFunc(corefile, func(line string) string {
		plugin := strings.Fields(line)[0]
		if plugin == "prometheus" {
			return "prometheus " + s.metrics
		}
		return plugin + " 127.0.0.1:" + freePort(t)
	})
	site := freePort(t)
	return forward.ReplaceAllString(corefile, "forward . 127.0.0.1:"+site) + "\n.:" + site + " {\nbind 127.0.0.1\nwhoami\n}\n"
}

func (s *server) ask(qtype uint16, name string) (*dns.Msg, error) {
	return dns.Exchange(new(dns.Msg).SetQuestion(name, qtype).SetEdns0(dns.DefaultMsgSize, false), s.dns)
}

// await waits until the answer, as dig would print it, holds some text.
func (s *server) await(qtype uint16, name, text string) {
	s.t.Helper()
	eventually(s.t, func() error {
		reply, err := s.ask(qtype, name)
		if err == nil && !strings.Contains(reply.String(), text) {
			return fmt.Errorf("no %q in:\n%v", text, reply)
		}
		return err
	})
}

// simulation returns a Corefile with metrics and a control socket, and these lines in its ibarp block.
func simulation(options ...string) string {
	return corefileWith(append(options, "simulate", "control "+socket)...)
}

func corefileWith(options ...string) string {
	return "ib.internal {\n bind 127.0.0.1\n prometheus\n ibarp {\n  " + strings.Join(options, "\n  ") + "\n }\n}\n" +
		"cluster.example {\n bind 127.0.0.1\n hosts {\n  10.0.0.12 archive.cluster.example\n }\n}\n"
}

// freePort returns a port that is free for both TCP and UDP.
func freePort(t *testing.T) string {
	t.Helper()
	for {
		stream, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		packets, err := net.ListenPacket("udp", stream.Addr().String())
		stream.Close()
		if err == nil {
			packets.Close()
			return strconv.Itoa(stream.Addr().(*net.TCPAddr).Port)
		}
	}
}
