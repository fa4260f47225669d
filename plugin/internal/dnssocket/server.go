// Package dnssocket serves DNS on a unix socket, for the NSS module and ibarpctl.
//
// A socket's file can be made only by those who may write to its folder. So a client
// knows that it talks to the real server, which it cannot know of a port above 1023.
// The server in turn learns each client's user, and limits each user separately.
//
// The socket's type is SOCK_SEQPACKET. A client connects and sends one packet. That
// holds one or two DNS queries, each behind two bytes of length, as over TCP. The server
// sends each reply as a packet of its own with no length, as over UDP, and closes the
// connection. If it closes the connection early, the client may try again.
//
// A datagram socket would cost less. But Linux charges a reply to its sender until it is
// read, so one user who read no replies could stop the server from sending any.
package dnssocket

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/time/rate"

	"github.com/ibarp/coredns-ibarp/internal/socketfile"
)

const (
	// Every user may ask, so every user must be able to reach the socket and write to it.
	folderMode    = 0o755
	searchableBit = 0o011
	socketMode    = 0o666
)

// A Handler answers one query. Its context holds the caller: see [Caller].
type Handler func(context.Context, dns.ResponseWriter, *dns.Msg)

// A Server serves one socket. Calls of Serve and Close must not overlap.
type Server struct {
	log      *slog.Logger
	warnings rate.Sometimes
	handler  atomic.Pointer[Handler]
	clients  clients

	listener *socketfile.Listener
	// queries is the context of all queries. It ends at Close.
	queries       context.Context
	cancelQueries context.CancelFunc
}

// Listen makes the socket, and its folder if need be. Clients wait until Serve is called.
func Listen(path string, log *slog.Logger) (*Server, error) {
	listener, err := listen(path)
	if err != nil {
		return nil, err
	}
	s := &Server{log: log, warnings: rate.Sometimes{Interval: time.Minute}, listener: listener}
	s.queries, s.cancelQueries = context.WithCancel(context.Background())
	return s, nil
}

func listen(path string) (*socketfile.Listener, error) {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	listener, err := socketfile.Listen("unixpacket", path, socketMode)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return listener, nil
}

// makeFolder lets every user reach the files in a folder. The umask, or an earlier
// server that kept only its control socket there, may have closed it to them.
func makeFolder(path string) error {
	if err := os.MkdirAll(path, folderMode); err != nil {
		return err
	}
	folder, err := os.Stat(path)
	if err != nil {
		return err
	}
	if folder.Mode()&searchableBit == searchableBit {
		return nil
	}
	return os.Chmod(path, folder.Mode()|fs.FileMode(searchableBit))
}

// Serve gives all further queries to a handler, and returns at once. It may be called
// again, as after a reload. If the socket's file has been lost, it makes a new one.
func (s *Server) Serve(handler Handler) error {
	previous := s.handler.Swap(&handler)
	if previous == nil {
		s.startAccepting()
	}
	if s.listener.InPlace() {
		return nil
	}
	replacement, err := listen(s.listener.Path)
	if err != nil {
		return err
	}
	lost := s.listener
	s.listener = replacement
	s.startAccepting()
	return lost.Close()
}

// Close removes the socket, and disconnects all clients.
func (s *Server) Close() error {
	err := s.listener.Close()
	// The clients go first. A cancelled lookup would send them SERVFAIL, but after
	// a closed connection they wait for the server to restart.
	s.clients.disconnectAll()
	s.cancelQueries()
	return err
}

func (s *Server) startAccepting() {
	w := &workers{server: s, listener: s.listener}
	w.start()
}

// admit counts a connection, unless its user is over the limit.
func (s *Server) admit(conn *net.UnixConn) (UID, error) {
	uid, err := peerUID(conn)
	if err != nil {
		return 0, err
	}
	return uid, s.clients.add(conn, uid)
}

// serve answers a connection that has been admitted. It counts until then, even if the client has left.
func (s *Server) serve(conn *net.UnixConn, uid UID) {
	defer s.clients.remove(conn)
	defer conn.Close()
	serveConn(withCaller(s.queries, uid), conn, *s.handler.Load())
}

func (s *Server) warn(err error) {
	s.warnings.Do(func() { s.log.Warn("cannot take a client of the DNS socket", "error", err) })
}
