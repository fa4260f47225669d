package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// A Config says where an inventory comes from.
type Config struct {
	// Files are in order of authority: where two disagree, the first wins.
	Files []string
	// Hosts is the text of one more hosts file, which ranks last.
	Hosts string
	// Log gets a summary of each reading. It may be nil.
	Log *slog.Logger
}

// Stats describes the inventory that is being served, and how it got there.
type Stats struct {
	// Hosts includes those that have no name.
	Hosts, Ports int
	// Problems counts the lines that were skipped or overruled, the ambiguous names, and the files that describe no fabric.
	Problems int
	// Reloads and Failures count the readings after the first, good and bad.
	Reloads, Failures uint64
	// Stale is set while the files cannot be read, and their last good contents are served.
	Stale bool
}

// A Source keeps an inventory up to date with its files. Its methods may be
// called from many goroutines, but Run only once.
type Source struct {
	cfg     Config
	current atomic.Pointer[Inventory]
	// seen is the state of the files when they were last read. Only Run uses it.
	seen []stamp
	// served is the reading that is being served. Only Run uses it.
	served *reading
	// pollInterval bounds the delay where no notification comes, as on NFS.
	pollInterval time.Duration

	mu    sync.Mutex
	stats Stats
}

// Open reads the files, and fails if one is missing, too large or in no known
// format. It starts nothing and holds nothing open.
func Open(cfg Config) (*Source, error) {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	s := &Source{cfg: cfg, seen: stamps(cfg.Files), pollInterval: 2 * time.Second}
	r, err := s.read()
	if err != nil {
		return nil, err
	}
	s.publish(r)
	return s, nil
}

// Current returns the last good contents of the files, without blocking.
func (s *Source) Current() *Inventory { return s.current.Load() }

// Stats returns the current counts.
func (s *Source) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// A reading is the outcome of reading all the files once.
type reading struct {
	inventory *Inventory
	// outcomes has an entry for each of the files.
	outcomes []outcome
}

// An outcome is what is remembered of one file, to judge its next version by.
type outcome struct{ isGood, isCommandOutput bool }

var errOnlyComments = errors.New("it has only comments, as when the command that writes it has failed; " +
	"if it is meant to be empty, reload the server")

// whyNotReplacedBy returns an error if a good file's new version is the output of a command that has failed.
// Such a command often ends with status 0, so the script that saves its output cannot tell.
func (last outcome) whyNotReplacedBy(f *file) error {
	switch {
	case !last.isGood:
		return nil
	case f.noFabric != nil:
		return f.noFabric
	case f.hasOnlyComments && last.isCommandOutput:
		return errOnlyComments
	}
	return nil
}

func (s *Source) read() (*reading, error) {
	r := new(reading)
	rep := new(report)
	var files []*file
	for i, path := range s.cfg.Files {
		f, err := readFile(path, rep)
		if err != nil {
			return nil, err
		}
		if s.served != nil {
			if err := s.served.outcomes[i].whyNotReplacedBy(f); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		files = append(files, f)
		r.outcomes = append(r.outcomes, outcome{isGood: f.noFabric == nil, isCommandOutput: f.isCommandOutput})
	}
	if s.cfg.Hosts != "" {
		f, err := read("built-in hosts", s.cfg.Hosts, rep)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	r.inventory = join(files, rep)
	return r, nil
}

// publish starts to serve a reading.
func (s *Source) publish(r *reading) {
	inv := r.inventory
	s.mu.Lock()
	s.current.Store(inv)
	if s.served != nil {
		s.stats.Reloads++
	}
	s.stats.Hosts = inv.hostCount
	s.stats.Ports = len(inv.byPort)
	s.stats.Problems = inv.report.problems()
	s.stats.Stale = false
	s.mu.Unlock()

	s.served = r
	s.logSummary(inv)
}

func (s *Source) logSummary(inv *Inventory) {
	summary := fmt.Sprintf("inventory: read %s and %s", plural(inv.hostCount, "host"), plural(len(inv.byPort), "port"))
	if details := inv.report.String(); details != "" {
		summary += "; " + details
	}
	if inv.report.problems() > 0 || inv.report.sharedNames.count > 0 {
		s.cfg.Log.Warn(summary)
	} else if len(s.cfg.Files) > 0 {
		s.cfg.Log.Info(summary)
	}
}

// fail records that the files could not be read. The last reading goes on being served.
func (s *Source) fail(err error) {
	s.mu.Lock()
	s.stats.Failures++
	s.stats.Stale = true
	s.mu.Unlock()
	s.cfg.Log.Error(fmt.Sprintf("inventory: %v; still serving the last good contents", err))
}
