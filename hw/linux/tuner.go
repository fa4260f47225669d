package linux

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

const (
	sysctlsVersion = 1
	// saveWait is how long a change waits for its record to reach the disk. A slow disk must not delay a copy.
	saveWait   = 10 * time.Millisecond
	bootIDFile = "proc/sys/kernel/random/boot_id"
)

// A sysctlChange is a setting that a tuner has made, with the administrator's value.
type sysctlChange struct {
	setting
	Original uint8 `json:"original"`
}

// savedSysctls is the contents of the tuner's file in the state folder.
type savedSysctls struct {
	// BootID says in which boot the changes were made. A reboot has undone them.
	BootID  string         `json:"boot_id"`
	Changes []sysctlChange `json:"changes"`
}

// A tuner changes sysctls for as long as they are needed, and then puts back the administrator's
// values. It saves those in the state folder, so that the next server can put them back too.
type tuner struct {
	tree    tree
	file    state.File[savedSysctls]
	loaded  bool
	changes []sysctlChange
}

func newTuner(t tree, folder *state.Folder, file string) *tuner {
	return &tuner{tree: t, file: state.NewFile[savedSysctls](folder, file, sysctlsVersion)}
}

// load takes over the changes of an earlier server. It waits for the tuner's first use,
// since that server may still be running when the tuner is made.
func (t *tuner) load() {
	if t.loaded {
		return
	}
	t.loaded = true
	saved := t.file.Load()
	if saved.BootID != t.tree.text(bootIDFile) {
		return
	}
	for _, change := range saved.Changes {
		if _, known := sysctls[change.Sysctl]; known {
			t.changes = append(t.changes, change)
		}
	}
}

// followRenames keeps a change with its interface when that gets another name.
func (t *tuner) followRenames(interfaces []hw.Interface) {
	for n := range t.changes {
		change := &t.changes[n]
		at := slices.IndexFunc(interfaces, func(i hw.Interface) bool { return i.ID == change.Index })
		if at >= 0 && interfaces[at].Name != change.Interface {
			change.Interface = interfaces[at].Name
			t.save()
		}
	}
}

func (t *tuner) save() <-chan struct{} {
	return t.file.Save(savedSysctls{BootID: t.tree.text(bootIDFile), Changes: t.changes})
}

// current reads the interface's own value of a setting's sysctl.
func (t *tuner) current(s setting) uint8 {
	value, _ := readNumber[uint8](t.tree, s.path()) // Zero is the default of each.
	return value
}

// set makes the settings that are not in force. It saves the old values first, in case the server crashes.
func (t *tuner) set(settings []setting, write func(setting) error) error {
	var toWrite []setting
	for _, s := range settings {
		original := t.current(s)
		if original == s.Value || slices.Contains(toWrite, s) {
			continue
		}
		toWrite = append(toWrite, s)
		t.changes = slices.DeleteFunc(t.changes, func(c sysctlChange) bool { return c.setting == s })
		t.changes = append(t.changes, sysctlChange{setting: s, Original: original})
	}
	if len(toWrite) == 0 {
		return nil
	}

	select {
	case <-t.save():
	case <-time.After(saveWait):
	}
	var errs []error
	for _, s := range toWrite {
		errs = append(errs, write(s))
	}
	return errors.Join(errs...)
}

// restoreAllBut undoes each change that is no longer needed, unless the administrator has set that sysctl since.
func (t *tuner) restoreAllBut(needed []setting, write func(setting) error) error {
	var kept []sysctlChange
	var errs []error
	for _, change := range t.changes {
		if slices.Contains(needed, change.setting) {
			kept = append(kept, change)
			continue
		}
		if t.current(change.setting) == change.Value {
			original := change.setting
			original.Value = change.Original
			// With these errors, the name now belongs to a new interface, which has its own settings.
			err := ignoring(write(original), unix.ENODEV, unix.ENOENT)
			if errors.Is(err, unix.EPERM) {
				kept = append(kept, change) // A later server may have the capability.
			}
			errs = append(errs, err)
		}
	}
	if len(kept) != len(t.changes) {
		t.changes = kept
		t.save()
	}
	return errors.Join(errs...)
}
