package inventory

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"
)

// settleTime is how long the files must stay unchanged before they are read,
// so that one is not caught half written.
const settleTime = 100 * time.Millisecond

// Run rereads the files whenever one changes, until ctx ends.
func (s *Source) Run(ctx context.Context) {
	if len(s.cfg.Files) == 0 {
		<-ctx.Done()
		return
	}
	watcher, err := fsnotify.NewWatcher()
	canWatch := err == nil
	if canWatch {
		defer watcher.Close()
	} else {
		s.cfg.Log.Warn(fmt.Sprintf("inventory: cannot watch files (%v); checking them every %v", err, s.pollInterval))
		watcher = new(fsnotify.Watcher) // Its channels are nil, and so never deliver.
	}

	poll := time.NewTicker(s.pollInterval)
	defer poll.Stop()
	for {
		if canWatch {
			s.watchFolders(watcher)
		}
		s.catchUp(ctx)
		// An event only says when to look: the files' stamps say whether they changed.
		select {
		case <-ctx.Done():
			return
		case <-watcher.Events:
		case <-watcher.Errors: //nolint:errcheck // Events were lost, which is one more reason to look.
		case <-poll.C:
		}
	}
}

// watchFolders watches the files' folders, because a rename or a swapped link replaces
// the file itself. Where a folder cannot be watched, the poll finds its changes.
func (s *Source) watchFolders(watcher *fsnotify.Watcher) {
	var folders []string
	for _, path := range s.cfg.Files {
		folders = append(folders, filepath.Dir(path))
		if target, err := filepath.EvalSymlinks(path); err == nil {
			folders = append(folders, filepath.Dir(target))
		}
	}
	for _, folder := range watcher.WatchList() {
		if !slices.Contains(folders, folder) {
			_ = watcher.Remove(folder)
		}
	}
	for _, folder := range folders {
		_ = watcher.Add(folder)
	}
}

// catchUp reads the files if they have changed, as soon as they have stopped changing.
func (s *Source) catchUp(ctx context.Context) {
	for {
		before := stamps(s.cfg.Files)
		if slices.Equal(before, s.seen) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(settleTime):
		}
		if slices.Equal(before, stamps(s.cfg.Files)) {
			s.reload(before)
		}
	}
}

func (s *Source) reload(before []stamp) {
	r, err := s.read()
	if !slices.Equal(before, stamps(s.cfg.Files)) {
		return // A file has changed meanwhile, so what was read may be part old and part new.
	}
	s.seen = before
	if err != nil {
		s.fail(err)
		return
	}
	s.publish(r)
}

// A stamp is a file's metadata, which changes whenever its contents do. A missing file has the zero stamp.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed unix.Timespec
}

func stamps(paths []string) []stamp {
	all := make([]stamp, len(paths))
	for i, path := range paths {
		var st unix.Stat_t
		if err := unix.Stat(path, &st); err == nil {
			all[i] = stamp{inode: st.Ino, size: st.Size, modified: st.Mtim, changed: st.Ctim}
		}
	}
	return all
}
