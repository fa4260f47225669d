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

// A kubelet has what a node gives to one pod.
type kubelet struct {
	t *testing.T
	manifest
	// devices holds the device files of each resource, as a device plugin does.
	devices map[string][]string
	volumes string
}

func newKubelet(t *testing.T, path string, devices map[string][]string) *kubelet {
	t.Helper()
	k := &kubelet{t: t, manifest: readManifest(t, path), devices: devices, volumes: t.TempDir()}
	for _, v := range k.pod.Volumes {
		rig.Must(t, os.Mkdir(filepath.Join(k.volumes, v.Name), 0o755))
	}
	k.syncConfigMap()
	return k
}

// syncConfigMap writes no file in place: each is a link through ..data, which is swapped.
func (k *kubelet) syncConfigMap() {
	t := k.t
	t.Helper()
	i := slices.IndexFunc(k.pod.Volumes, func(v volume) bool { return v.ConfigMap != nil })
	if i < 0 {
		return
	}
	folder := filepath.Join(k.volumes, k.pod.Volumes[i].Name)
	data := filepath.Join(folder, "..data")
	old, _ := filepath.EvalSymlinks(data) // there is none at first
	version, err := os.MkdirTemp(folder, "..")
	rig.Must(t, err)
	for name, text := range k.files {
		rig.Must(t, os.WriteFile(filepath.Join(version, name), []byte(text), 0o644))
		if old == "" {
			rig.Must(t, os.Symlink("..data/"+name, filepath.Join(folder, name)))
		}
	}
	rig.Must(t, os.Symlink(filepath.Base(version), data+"_tmp"))
	rig.Must(t, os.Rename(data+"_tmp", data))
	rig.Must(t, os.RemoveAll(old))
}

// start runs one of the pod's containers from ibarp's image, in the network of host.
func (k *kubelet) start(host *rig.Host, c containerSpec) *container {
	t := k.t
	t.Helper()
	image, security := unpackImage(t), c.SecurityContext
	if !slices.Equal(security.Capabilities.Drop, []string{"ALL"}) || len(security.Unknown)+len(k.pod.SecurityContext) > 0 || image.Config.User != "" {
		t.Fatalf("these tests cannot apply all of %+v, %v and the image's user %q", security, k.pod.SecurityContext, image.Config.User)
	}

	spec := baseSpec(image.root, host.Name)
	spec.Root.Readonly = security.ReadOnlyRootFilesystem
	spec.Process.Args, spec.Process.Env = arguments(image, c), image.Config.Env
	spec.Process.User.UID = security.RunAsUser
	spec.Process.NoNewPrivileges = security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation
	var granted []string
	for _, name := range security.Capabilities.Add {
		granted = append(granted, "CAP_"+name)
	}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: granted, Effective: granted, Permitted: granted}
	if security.SeccompProfile.Type == "RuntimeDefault" {
		spec.Linux.Seccomp = defaultSeccomp(t, granted)
	}
	for _, mount := range c.VolumeMounts {
		spec.Mounts = append(spec.Mounts, bind(filepath.Join(k.volumes, mount.Name), mount.MountPath, mount.ReadOnly))
	}
	for resource, limit := range c.Resources.Limits {
		k.applyLimit(spec.Linux, resource, limit)
	}
	return run(t, host, spec)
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

func (k *kubelet) applyLimit(linux *specs.Linux, resource, limit string) {
	t := k.t
	t.Helper()
	if resource == "memory" {
		var mebibytes int64
		_, err := fmt.Sscanf(limit, "%dMi", &mebibytes)
		rig.Must(t, err)
		linux.Resources.Memory = &specs.LinuxMemory{Limit: new(mebibytes << 20)}
		return
	}
	paths, ok := k.devices[resource]
	if !ok {
		t.Fatalf("the node has no %s, so the pod would stay Pending", resource)
	}
	for _, path := range paths {
		if slices.ContainsFunc(linux.Devices, func(d specs.LinuxDevice) bool { return d.Path == path }) {
			continue
		}
		var stat unix.Stat_t
		rig.Must(t, unix.Stat(path, &stat))
		major, minor := int64(unix.Major(stat.Rdev)), int64(unix.Minor(stat.Rdev))
		linux.Devices = append(linux.Devices, specs.LinuxDevice{Path: path, Type: "c", Major: major, Minor: minor, FileMode: new(os.FileMode(stat.Mode).Perm())})
		linux.Resources.Devices = append(linux.Resources.Devices, specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &major, Minor: &minor, Access: "rw"})
	}
}
