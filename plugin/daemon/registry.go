package daemon

import "sync"

// registry holds the process's Daemons. It is global, because CoreDNS carries nothing over a reload.
var registry struct {
	sync.Mutex
	// current belongs to the Corefile that is in force.
	current *Daemon
	// pending belongs to the Corefile that a reload is bringing in.
	pending *Daemon
}

// Current returns the Daemon whose Corefile is in force, or nil.
func Current() *Daemon {
	registry.Lock()
	defer registry.Unlock()
	return registry.current
}

// Start starts a Daemon, which can answer lookups at once. If Start fails, the
// current Daemon runs on unchanged.
func Start(cfg Config) (*Daemon, error) {
	registry.Lock()
	defer registry.Unlock()
	stopPending()

	d := &Daemon{cfg: cfg}
	if err := d.open(registry.current); err != nil {
		d.close(registry.current)
		return nil, err
	}
	if registry.current == nil {
		registry.current = d
		d.applyOptions()
	} else {
		registry.pending = d
	}
	return d, nil
}

// Stop stops the parts that no other Daemon uses, and waits for them. If the engine
// is one of them, it first says goodbye to its peers. A second call does nothing.
func (d *Daemon) Stop() {
	registry.Lock()
	defer registry.Unlock()
	switch d {
	case registry.pending:
		stopPending()
	case registry.current:
		successor := registry.pending
		registry.current = successor
		registry.pending = nil
		if successor != nil {
			successor.applyOptions()
		}
		d.close(successor)
	}
}

// Abandon stops the pending Daemon, if there is one. It is called when a reload has failed.
func Abandon() {
	registry.Lock()
	defer registry.Unlock()
	stopPending()
}

func stopPending() {
	if registry.pending != nil {
		registry.pending.close(registry.current)
		registry.pending = nil
	}
}
