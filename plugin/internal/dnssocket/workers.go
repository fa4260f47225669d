package dnssocket

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/ibarp/coredns-ibarp/internal/socketfile"
)

const (
	// maxIdleWorkers wait for a connection at one time. Any more end.
	maxIdleWorkers = 4
	// acceptPause is the wait after a failure to accept. The usual cause is a lack of file descriptors.
	acceptPause = 100 * time.Millisecond
)

// workers are the goroutines of one listener. They end when it is closed.
//
// Each serves the connection that it has accepted, since handing that to a new goroutine
// would add a tenth to a lookup's time. One is always idle, so a slow client holds up nobody.
type workers struct {
	server   *Server
	listener *socketfile.Listener
	// accepting has connections admitted in the order in which they came.
	accepting sync.Mutex

	mu   sync.Mutex
	idle int
}

func (w *workers) start() {
	w.idle = 1
	go w.work()
}

func (w *workers) work() {
	for {
		conn, uid, isOpen := w.accept()
		if !isOpen {
			return
		}
		w.becomeBusy()
		w.server.serve(conn, uid)
		if isNeeded := w.becomeIdle(); !isNeeded {
			return
		}
	}
}

// accept returns the next connection that the server admits, or false once the listener is closed.
func (w *workers) accept() (conn *net.UnixConn, uid UID, isOpen bool) {
	w.accepting.Lock()
	defer w.accepting.Unlock()
	for {
		conn, err := w.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return nil, 0, false
		}
		if err != nil {
			w.server.warn(err)
			time.Sleep(acceptPause)
			continue
		}
		uid, err := w.server.admit(conn)
		if err == nil {
			return conn, uid, true
		}
		if !errors.Is(err, net.ErrClosed) {
			w.server.warn(err)
		}
		conn.Close()
	}
}

// becomeBusy starts another worker if the caller was the last idle one.
func (w *workers) becomeBusy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.idle--
	if w.idle == 0 {
		w.start()
	}
}

// becomeIdle returns false if enough workers are idle without the caller.
func (w *workers) becomeIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.idle >= maxIdleWorkers {
		return false
	}
	w.idle++
	return true
}
