//go:build fabric

package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// A kubelet stands in for the real one, and runs the containers of one pod.
type kubelet struct {
	t *testing.T
	manifest
	// devices lists the device files of each resource, as a device plugin does.
	devices map[string][]string
	// volumes is a folder that has a subfolder for each of the pod's volumes.
	volumes string
}

func newKubelet(t *testing.T, path string, devices map[string][]string) *kubelet {
	t.Helper()
	k := &kubelet{t: t, manifest: readManifest(t, path), devices: devices, volumes: t.TempDir()}
	for _, v := range k.pod.Volumes {
		rig.Must(t, os.Mkdir(k.volumePath(v.Name), 0o755))
	}
	k.syncConfigMap()
	return k
}

func (k *kubelet) volumePath(name string) string { return filepath.Join(k.volumes, name) }

// syncConfigMap updates the ConfigMap's volume as the real kubelet does. It writes all files to a
// new subfolder, and then points the link ..data at it. Each visible file is a link through ..data.
func (k *kubelet) syncConfigMap() {
	t := k.t
	t.Helper()
	i := slices.IndexFunc(k.pod.Volumes, func(v volume) bool { return v.ConfigMap != nil })
	if i < 0 {
		return
	}
	folder := k.volumePath(k.pod.Volumes[i].Name)
	dataLink := filepath.Join(folder, "..data")
	oldVersion, err := filepath.EvalSymlinks(dataLink)
	isFirstSync := err != nil

	newVersion, err := os.MkdirTemp(folder, "..")
	rig.Must(t, err)
	for name, text := range k.files {
		rig.Must(t, os.WriteFile(filepath.Join(newVersion, name), []byte(text), 0o644))
		if isFirstSync {
			rig.Must(t, os.Symlink("..data/"+name, filepath.Join(folder, name)))
		}
	}
	rig.Must(t, os.Symlink(filepath.Base(newVersion), dataLink+"_tmp"))
	rig.Must(t, os.Rename(dataLink+"_tmp", dataLink))
	if !isFirstSync {
		rig.Must(t, os.RemoveAll(oldVersion))
	}
}

// start runs one of the pod's containers from ibarp's image, in the network of host.
func (k *kubelet) start(host *rig.Host, c containerSpec) *container {
	t := k.t
	t.Helper()
	image := unpackImage(t)
	k.requireOnlyKnownSettings(image, c.SecurityContext)

	spec := baseSpec(image.root, host.Name)
	spec.Process.Args = arguments(image, c)
	spec.Process.Env = image.Config.Env
	k.applySecurity(spec, c.SecurityContext)
	for _, mount := range c.VolumeMounts {
		if mount.ReadOnly {
			spec.Mounts = append(spec.Mounts, bindReadOnly(k.volumePath(mount.Name), mount.MountPath))
		} else {
			spec.Mounts = append(spec.Mounts, bind(k.volumePath(mount.Name), mount.MountPath))
		}
	}
	for resource, limit := range c.Resources.Limits {
		if resource == "memory" {
			k.limitMemory(spec.Linux, limit)
		} else {
			k.addDevices(spec.Linux, resource)
		}
	}
	return run(t, host, spec)
}

// requireOnlyKnownSettings fails the test rather than run a pod with settings that it would ignore.
func (k *kubelet) requireOnlyKnownSettings(image image, security securityContext) {
	k.t.Helper()
	switch {
	case !slices.Equal(security.Capabilities.Drop, []string{"ALL"}):
		k.t.Fatalf("these tests can only drop ALL capabilities, not %v", security.Capabilities.Drop)
	case len(security.Unknown) > 0:
		k.t.Fatalf("these tests cannot apply the container's settings %v", security.Unknown)
	case len(k.pod.SecurityContext) > 0:
		k.t.Fatalf("these tests cannot apply the pod's settings %v", k.pod.SecurityContext)
	case image.Config.User != "":
		k.t.Fatalf("these tests cannot apply the image's user %q", image.Config.User)
	}
}

func (k *kubelet) applySecurity(spec *specs.Spec, security securityContext) {
	k.t.Helper()
	spec.Root.Readonly = security.ReadOnlyRootFilesystem
	spec.Process.User.UID = security.RunAsUser
	if security.AllowPrivilegeEscalation != nil {
		spec.Process.NoNewPrivileges = !*security.AllowPrivilegeEscalation
	}
	var granted []string
	for _, name := range security.Capabilities.Add {
		granted = append(granted, "CAP_"+name)
	}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: granted, Effective: granted, Permitted: granted}
	if security.SeccompProfile.Type == "RuntimeDefault" {
		spec.Linux.Seccomp = defaultSeccomp(k.t, granted)
	}
}

func arguments(image image, c containerSpec) []string {
	switch {
	case len(c.Command) > 0:
		return slices.Concat(c.Command, c.Args)
	case len(c.Args) > 0:
		return slices.Concat(image.Config.Entrypoint, c.Args)
	default:
		return slices.Concat(image.Config.Entrypoint, image.Config.Cmd)
	}
}

func (k *kubelet) limitMemory(linux *specs.Linux, limit string) {
	k.t.Helper()
	var mebibytes int64
	_, err := fmt.Sscanf(limit, "%dMi", &mebibytes)
	rig.Must(k.t, err)
	linux.Resources.Memory = &specs.LinuxMemory{Limit: new(mebibytes << 20)}
}

// addDevices gives the container a resource's device files, and the right to use them.
func (k *kubelet) addDevices(linux *specs.Linux, resource string) {
	k.t.Helper()
	paths, offered := k.devices[resource]
	if !offered {
		k.t.Fatalf("the node has no %s, so the pod would stay Pending", resource)
	}
	for _, path := range paths {
		alreadyAdded := slices.ContainsFunc(linux.Devices, func(d specs.LinuxDevice) bool { return d.Path == path })
		if alreadyAdded {
			continue
		}
		var stat unix.Stat_t
		rig.Must(k.t, unix.Stat(path, &stat))
		major := int64(unix.Major(stat.Rdev))
		minor := int64(unix.Minor(stat.Rdev))
		mode := os.FileMode(stat.Mode).Perm()

		device := specs.LinuxDevice{Path: path, Type: "c", Major: major, Minor: minor, FileMode: &mode}
		linux.Devices = append(linux.Devices, device)
		permission := specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &major, Minor: &minor, Access: "rw"}
		linux.Resources.Devices = append(linux.Resources.Devices, permission)
	}
}
