package history

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/ibarp/coredns-ibarp/resolver/control/api"
)

const (
	// The history has one file that is being written, and olderFiles. Together they hold 32 MiB.
	fileMiB    = 4
	olderFiles = 7
	extension  = ".jsonl"
	// maxUnsaved bounds the events in memory, where there is no state folder or it cannot be written.
	maxUnsaved = 4 << 20
	// maxLine is far more than an event with the most IPs that an endpoint can have.
	maxLine = 1 << 20
)

// A store keeps events as lines of JSON, in files that are rotated. One goroutine uses it.
type store struct {
	// dir returns the state folder's path, or "". A reload can change it.
	dir  func() string
	name string
	log  *slog.Logger

	// file is nil until there is something to write.
	file *lumberjack.Logger
	// unsaved has the lines that are in no file. Snapshots share it, so its bytes are never changed.
	unsaved   []byte
	isFailing bool
}

func (s *store) path() string { return filepath.Join(s.dir(), s.name+extension) }

func (s *store) add(e *api.Event) {
	line, err := json.Marshal(e)
	if err != nil {
		return // Only a time after the year 9999 fails.
	}
	s.unsaved = append(s.unsaved, line...)
	s.unsaved = append(s.unsaved, '\n')
	if len(s.unsaved) > maxUnsaved/2 {
		s.flush()
	}
	if len(s.unsaved) > maxUnsaved {
		_, kept, _ := bytes.Cut(s.unsaved[maxUnsaved/4:], []byte{'\n'})
		s.unsaved = bytes.Clone(kept)
	}
}

// flush writes the unsaved lines. Those that it cannot write stay in memory, for the next try.
func (s *store) flush() {
	if s.dir() == "" || len(s.unsaved) == 0 {
		return
	}
	err := s.write()
	switch {
	case err != nil && !s.isFailing:
		s.log.Warn("cannot write the history, so its new events are only in memory", "error", err)
	case err == nil && s.isFailing:
		s.log.Info("the history can be written again")
	}
	s.isFailing = err != nil
}

func (s *store) write() error {
	isNewFile := s.file == nil || s.file.Filename != s.path()
	if isNewFile {
		s.closeFile()
		s.file = &lumberjack.Logger{Filename: s.path(), MaxSize: fileMiB, MaxBackups: olderFiles}
	}
	// A crash or a full disk may have cut the last line short, and the next must not be joined to it.
	if isNewFile || s.isFailing {
		if _, err := s.file.Write([]byte{'\n'}); err != nil {
			return err
		}
	}
	// One write must fit a file.
	for len(s.unsaved) > 0 {
		whole := bytes.LastIndexByte(s.unsaved[:min(len(s.unsaved), maxLine)], '\n') + 1
		written, err := s.file.Write(s.unsaved[:cmp.Or(whole, len(s.unsaved))])
		s.unsaved = s.unsaved[bytes.LastIndexByte(s.unsaved[:written], '\n')+1:]
		if err != nil {
			return err
		}
	}
	s.unsaved = nil
	return nil
}

// touch notes in the file's time that this server is listening, in case it crashes.
func (s *store) touch() {
	if s.file != nil {
		_ = os.Chtimes(s.file.Filename, time.Time{}, time.Now()) // A failure only makes the next gap look longer.
	}
}

func (s *store) close() {
	s.flush()
	s.closeFile()
}

func (s *store) closeFile() {
	if s.file != nil {
		_ = s.file.Close() // Each write has been checked.
	}
}

// A snapshot is the history at one moment. Its files are open, so they outlast a rotation.
type snapshot struct {
	files []*os.File
	parts []io.Reader
	// modifiedAt is when a file last changed, or zero.
	modifiedAt time.Time
	err        error
}

func (s *store) snapshot() snapshot {
	var snap snapshot
	if dir := s.dir(); dir != "" {
		// An older file's name has its time, and sorts before that of the current one.
		names, _ := fs.Glob(os.DirFS(dir), s.name+"*"+extension) // Only a bad pattern fails.
		for _, name := range names {
			snap.addFile(filepath.Join(dir, name))
		}
	}
	snap.parts = append(snap.parts, bytes.NewReader(s.unsaved))
	return snap
}

func (snap *snapshot) addFile(path string) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return // A rotation has just removed it.
	}
	if err != nil {
		snap.err = err
		return
	}
	snap.files = append(snap.files, file)
	info, err := file.Stat()
	if err != nil {
		snap.err = err
		return
	}
	snap.parts = append(snap.parts, io.LimitReader(file, info.Size()))
	if modifiedAt := info.ModTime().UTC().Truncate(time.Millisecond); modifiedAt.After(snap.modifiedAt) {
		snap.modifiedAt = modifiedAt
	}
}

func (snap *snapshot) close() {
	for _, file := range snap.files {
		_ = file.Close()
	}
}

// each calls a function with each line that passes a filter. It reads all that it can before it reports a file's error.
func (snap *snapshot) each(filter Filter, do func(line []byte) error) error {
	reader := bufio.NewReaderSize(nil, maxLine)
	for _, part := range snap.parts {
		reader.Reset(part)
		for {
			line, err := reader.ReadSlice('\n')
			if errors.Is(err, bufio.ErrBufferFull) {
				continue // Only a damaged file has such a line.
			}
			if err != nil {
				snap.noteReadError(err)
				break
			}
			line = line[:len(line)-1]
			if !filter.passes(line) {
				continue
			}
			if err := do(line); err != nil {
				return err
			}
		}
	}
	return snap.err
}

func (snap *snapshot) noteReadError(err error) {
	if !errors.Is(err, io.EOF) {
		snap.err = err
	}
}
