package daemon

import "sync"

var registry struct {
	sync.Mutex
	current, pending *Daemon
}

// Current returns the Daemon whose Corefile is in force, or nil.
func Current() *Daemon {
	registry.Lock()
	defer registry.Unlock()
	return registry.current
}

// Start starts a Daemon, which can answer lookups at once. If it fails, it has
// changed nothing.
func Start(cfg Config) (*Daemon, error) {
	registry.Lock()
	defer registry.Unlock()
	abandon()

	d := &Daemon{cfg: cfg}
	if err := d.open(registry.current); err != nil {
		d.close(registry.current)
		return nil, err
	}
	if registry.current == nil {
		registry.current = d
		d.takeCharge()
	} else {
		registry.pending = d
	}
	return d, nil
}

// Stop ends the Daemon, and waits for the parts that no other uses. An engine
// among them says goodbye first. A second call does nothing.
func (d *Daemon) Stop() {
	registry.Lock()
	defer registry.Unlock()
	switch d {
	case registry.pending:
		abandon()
	case registry.current:
		heir := registry.pending
		registry.current, registry.pending = heir, nil
		if heir != nil {
			heir.takeCharge()
		}
		d.close(heir)
	}
}

// Abandon stops the pending Daemon, if there is one: its reload has failed.
func Abandon() {
	registry.Lock()
	defer registry.Unlock()
	abandon()
}

func abandon() {
	if registry.pending != nil {
		registry.pending.close(registry.current)
		registry.pending = nil
	}
}
