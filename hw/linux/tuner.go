package linux

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

const (
	sysctlsFile    = "takeover-sysctls.json"
	sysctlsVersion = 1
	// saveWait is how long a change waits for its record to reach the disk. A slow disk must not delay a copy.
	saveWait   = 10 * time.Millisecond
	bootIDFile = "proc/sys/kernel/random/boot_id"
)

// These are the IPv4 sysctls that copies need.
const (
	// Without ignoreDeadRoutes, a dead port's route stays in front of the copy's.
	ignoreDeadRoutes = "ignore_routes_with_linkdown"
	// Without promoteSecondaries, removing a copy removes any address that was added after it in its prefix.
	promoteSecondaries = "promote_secondaries"
	// A strict rpFilter drops what comes to a copy while the route back is by another port.
	rpFilter = "rp_filter"
)

// sysctlNumbers has their numbers in linux/ip.h. They are set through netlink, because
// systemd units and containers have /proc/sys read-only.
var sysctlNumbers = map[string]uint16{ignoreDeadRoutes: 29, promoteSecondaries: 20, rpFilter: 8}

// A setting is a value for one IPv4 sysctl of one interface.
type setting struct {
	Interface string         `json:"interface"`
	Index     hw.InterfaceID `json:"index"`
	Sysctl    string         `json:"sysctl"`
	Value     uint8          `json:"value"`
}

func settingOn(i *hw.Interface, sysctl string, value uint8) setting {
	return setting{Interface: i.Name, Index: i.ID, Sysctl: sysctl, Value: value}
}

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

// A tuner changes sysctls for as long as copies need them, and then puts back the administrator's
// values. It saves those in the state folder, so that the next server can put them back too.
type tuner struct {
	tree    tree
	file    state.File[savedSysctls]
	loaded  bool
	changes []sysctlChange
}

func newTuner(t tree, folder *state.Folder) *tuner {
	return &tuner{tree: t, file: state.NewFile[savedSysctls](folder, sysctlsFile, sysctlsVersion)}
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
		if _, known := sysctlNumbers[change.Sysctl]; known {
			t.changes = append(t.changes, change)
		}
	}
}

func (t *tuner) save() <-chan struct{} {
	return t.file.Save(savedSysctls{BootID: t.tree.text(bootIDFile), Changes: t.changes})
}

// needed returns the settings that these copies need.
func (t *tuner) needed(interfaces []hw.Interface, copies []hw.Copy) []setting {
	t.load()
	var settings []setting
	for _, cp := range copies {
		at := slices.IndexFunc(interfaces, func(i hw.Interface) bool { return i.ID == cp.On })
		if at < 0 || !cp.Prefix.Addr().Is4() {
			continue
		}
		holder := &interfaces[at]
		settings = append(settings, settingOn(holder, promoteSecondaries, 1))
		for _, other := range interfaces {
			if other.ID == holder.ID || !hasRouteTo(&other, cp.Prefix, copies) {
				continue
			}
			if !other.Carrier {
				settings = append(settings, settingOn(&other, ignoreDeadRoutes, 1))
			} else if t.isMeantToBeStrict(holder) {
				settings = append(settings, settingOn(holder, rpFilter, looseFilter))
			}
		}
	}
	return settings
}

// hasRouteTo reports whether an interface has a route into a subnet, or is about to get one with a copy.
func hasRouteTo(i *hw.Interface, subnet netip.Prefix, copies []hw.Copy) bool {
	addsRoute := func(cp hw.Copy) bool { return cp.On == i.ID && cp.Prefix.Overlaps(subnet) }
	return slices.ContainsFunc(i.Prefixes, subnet.Overlaps) || slices.ContainsFunc(copies, addsRoute)
}

// isMeantToBeStrict reports whether the administrator has chosen a strict rp_filter for an interface.
func (t *tuner) isMeantToBeStrict(i *hw.Interface) bool {
	loosened := settingOn(i, rpFilter, looseFilter)
	hasLoosened := slices.ContainsFunc(t.changes, func(c sysctlChange) bool { return c.setting == loosened })
	return hasLoosened || t.tree.ipv4Setting(i.Name, rpFilter) == strictFilter
}

// current reads the interface's own value of a setting's sysctl.
func (t *tuner) current(s setting) uint8 {
	value, _ := readNumber[uint8](t.tree, ipv4Dir, s.Interface, s.Sysctl) // Zero is the default of each.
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
			// With ENODEV, the name now belongs to a new interface, which has its own settings.
			errs = append(errs, ignoring(write(original), unix.ENODEV))
		}
	}
	if len(kept) != len(t.changes) {
		t.changes = kept
		t.save()
	}
	return errors.Join(errs...)
}

func writeSetting(conn *netlink.Conn, s setting) error {
	attrs := netlink.NewAttributeEncoder()
	attrs.Nested(unix.IFLA_AF_SPEC, func(families *netlink.AttributeEncoder) error {
		families.Nested(unix.AF_INET, func(inet *netlink.AttributeEncoder) error {
			inet.Nested(unix.IFLA_INET_CONF, func(conf *netlink.AttributeEncoder) error {
				conf.Uint32(sysctlNumbers[s.Sysctl], uint32(s.Value))
				return nil
			})
			return nil
		})
		return nil
	})
	header := encodeStruct(unix.IfInfomsg{Index: int32(s.Index)})
	if err := requestChange(conn, unix.RTM_SETLINK, 0, header, attrs); err != nil {
		return fmt.Errorf("setting %s on %s: %w", s.Sysctl, s.Interface, err)
	}
	return nil
}
