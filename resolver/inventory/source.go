package inventory

import (
	"cmp"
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
	// Log takes a summary of each reading. Nil discards it.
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
	// seen is the state of the files when they were last read. It belongs to Run.
	seen []stamp
	// barren is that of the reading that is being served. It too belongs to Run.
	barren []error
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
	hosts     int
	// barren has, for each of the files, why it describes no fabric, or nil.
	barren []error
}

func (s *Source) read() (*reading, error) {
	r, rep := new(reading), new(report)
	var files []*file
	for _, path := range s.cfg.Files {
		f, err := readFile(path, rep)
		if err != nil {
			return nil, err
		}
		// Commands print such output with status 0, so no script holds it back.
		if i := len(files); f.barren != nil && s.barren != nil && s.barren[i] == nil {
			return nil, fmt.Errorf("%s: %w", path, f.barren)
		}
		files, r.barren = append(files, f), append(r.barren, f.barren)
	}
	if s.cfg.Hosts != "" {
		f, err := read("built-in hosts", s.cfg.Hosts, rep)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	r.inventory, r.hosts = join(files, rep)
	return r, nil
}

func (s *Source) publish(r *reading) {
	ports := len(r.inventory.byPort)
	s.barren = r.barren
	s.mu.Lock()
	if s.current.Swap(r.inventory) != nil {
		s.stats.Reloads++
	}
	s.stats.Hosts, s.stats.Ports, s.stats.Problems, s.stats.Stale = r.hosts, ports, r.inventory.report.problems(), false
	s.mu.Unlock()

	summary := fmt.Sprintf("inventory: read %s and %s", plural(r.hosts, "host"), plural(ports, "port"))
	if details := r.inventory.report.String(); details != "" {
		summary += "; " + details
	}
	if r.inventory.report.problems()+r.inventory.report.pools.count > 0 {
		s.cfg.Log.Warn(summary)
	} else if len(s.cfg.Files) > 0 {
		s.cfg.Log.Info(summary)
	}
}

func (s *Source) fail(err error) {
	s.mu.Lock()
	s.stats.Failures++
	s.stats.Stale = true
	s.mu.Unlock()
	s.cfg.Log.Error(fmt.Sprintf("inventory: %v; still serving the last good contents", err))
}
