package state

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	// retryInterval is the time between attempts to write a file.
	retryInterval = time.Minute
	// diskTimeout is how long Load and Close wait for a disk that hangs.
	diskTimeout = 2 * time.Second
)

// DefaultDir returns the folder that systemd gives a unit with StateDirectory=, or "" if there is none.
func DefaultDir() string {
	first, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":")
	return first
}

// A Folder is the state folder. Its methods may be called from many goroutines.
type Folder struct {
	log *slog.Logger
	// The writer waits on awake. It ends when closing is closed, and then closes closed.
	awake, closing, closed chan struct{}

	mu    sync.Mutex
	dir   string
	files map[string]*fileState
}

// A fileState is what the Folder knows of a file that has been saved.
type fileState struct {
	// latest is the last value that was saved.
	latest contents
	// dirty is set while the disk may not have the latest value.
	dirty bool
	// waiters are closed after the next attempt to write the file.
	waiters []chan struct{}
}

// Open returns the state folder at dir, which the caller must close. The folder is
// created when it is first written to. If dir is empty, nothing is kept.
func Open(dir string, log *slog.Logger) *Folder {
	f := &Folder{
		log:     log,
		awake:   make(chan struct{}, 1),
		closing: make(chan struct{}),
		closed:  make(chan struct{}),
		dir:     dir,
		files:   map[string]*fileState{},
	}
	go f.runWriter()
	return f
}

// Dir returns the folder's path, or "" if nothing is kept.
func (f *Folder) Dir() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dir
}

// SetDir moves to another folder, and writes each file's latest value there.
func (f *Folder) SetDir(dir string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if dir == f.dir {
		return
	}
	f.dir = dir
	for _, file := range f.files {
		file.dirty = true
	}
	f.wakeWriter()
}

// Close writes what has not been written yet. It gives up after two seconds.
func (f *Folder) Close() {
	close(f.closing)
	select {
	case <-f.closed:
	case <-time.After(diskTimeout):
		f.log.Warn("the state folder does not respond, so the last changes may be lost", "folder", f.Dir())
	}
}

// save queues a file's new contents. The channel is closed once the write has been tried.
func (f *Folder) save(name string, latest contents) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	file := f.files[name]
	if file == nil {
		file = new(fileState)
		f.files[name] = file
	}
	tried := make(chan struct{})
	file.latest = latest
	file.dirty = true
	file.waiters = append(file.waiters, tried)
	f.wakeWriter()
	return tried
}

func (f *Folder) wakeWriter() {
	select {
	case f.awake <- struct{}{}:
	default:
	}
}

// runWriter does all the writing, so that nobody else waits for the disk.
func (f *Folder) runWriter() {
	defer close(f.closed)
	// failures holds the files whose last write failed.
	failures := map[string]bool{}
	for {
		var retry <-chan time.Time
		if len(failures) > 0 {
			retry = time.After(retryInterval)
		}
		select {
		case <-f.awake:
		case <-retry:
		case <-f.closing:
			f.writeFiles(failures)
			return
		}
		f.writeFiles(failures)
	}
}

// writeFiles writes the files that have changed or have failed before, and updates failures.
// It logs the first failure of a file, and its recovery.
func (f *Folder) writeFiles(failures map[string]bool) {
	dir, pending := f.takePending(failures)
	for name, file := range pending {
		var err error
		if dir != "" {
			err = file.latest.write(filepath.Join(dir, name))
		}
		if err != nil && !failures[name] {
			f.log.Warn("cannot write to the state folder, so a restart will forget what this file should hold", "file", name, "error", err)
			failures[name] = true
		}
		if err == nil && failures[name] {
			f.log.Info("the state folder can be written again", "file", name)
			delete(failures, name)
		}
		for _, waiter := range file.waiters {
			close(waiter)
		}
	}
}

// takePending returns the folder's path, and a copy of each file that is dirty or has failed.
func (f *Folder) takePending(failures map[string]bool) (dir string, pending map[string]fileState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	pending = map[string]fileState{}
	for name, file := range f.files {
		if file.dirty || failures[name] {
			pending[name] = *file
			*file = fileState{latest: file.latest}
		}
	}
	return f.dir, pending
}
