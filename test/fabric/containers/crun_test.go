//go:build fabric

package containers

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

// baseSpec describes a container with no privileges. The container stays in the network namespace where crun starts.
func baseSpec(root, hostname string) *specs.Spec {
	return &specs.Spec{
		Version:  "1.0.2",
		Root:     &specs.Root{Path: root},
		Hostname: hostname,
		Process:  &specs.Process{Cwd: "/", Capabilities: &specs.LinuxCapabilities{}},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"ro"}},
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.MountNamespace}, {Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
			},
			Resources:     &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}}},
			ReadonlyPaths: []string{"/proc/sys"},
		},
	}
}

func bind(source, destination string) specs.Mount {
	return specs.Mount{Destination: destination, Type: "bind", Source: source, Options: []string{"rbind"}}
}

func bindReadOnly(source, destination string) specs.Mount {
	mount := bind(source, destination)
	mount.Options = append(mount.Options, "ro")
	return mount
}

// A container is a running container. Its Process is crun, which passes on signals, output and the exit status.
type container struct {
	*rig.Process
	t          *testing.T
	host       *rig.Host
	id, bundle string
}

func run(t *testing.T, host *rig.Host, spec *specs.Spec) *container {
	t.Helper()
	c := &container{t: t, host: host, id: "pod-" + host.Name, bundle: t.TempDir()}
	config, err := json.Marshal(spec)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(c.bundle, "config.json"), config, 0o644))
	c.Process = c.crun("run", "--bundle", c.bundle, "--pid-file", filepath.Join(c.bundle, "pid"), c.id)
	t.Cleanup(func() { c.crun("delete", "--force", c.id).Wait() }) // Killing crun would leave the container running.
	return c
}

func (c *container) crun(arguments ...string) *rig.Process {
	c.t.Helper()
	// Each program on a host gets a new /sys, in which the cgroups are not mounted.
	const script = `mount -t cgroup2 none /sys/fs/cgroup && exec crun "$@"`
	command := append([]string{"sh", "-c", script, "sh"}, arguments...)
	return c.host.Start(command...)
}

// exec runs another program in the container, as kubectl exec does.
func (c *container) exec(command ...string) *rig.Process {
	c.t.Helper()
	return c.crun(append([]string{"exec", c.id}, command...)...)
}

// wantConfined checks with the kernel that the container has only these capabilities, a seccomp filter, and a read-only root.
func (c *container) wantConfined(capabilities uint64) {
	t := c.t
	t.Helper()
	pid, err := os.ReadFile(filepath.Join(c.bundle, "pid"))
	rig.Must(t, err)
	process := filepath.Join("/proc", string(pid))
	status, err := os.ReadFile(process + "/status")
	rig.Must(t, err)
	for _, line := range []string{
		fmt.Sprintf("CapEff:\t%016x\n", capabilities),
		fmt.Sprintf("CapBnd:\t%016x\n", capabilities),
		"NoNewPrivs:\t1\n",
		"Seccomp:\t2\n",
	} {
		if !strings.Contains(string(status), line) {
			t.Errorf("no %q in\n%s", line, status)
		}
	}
	if err := os.WriteFile(process+"/root/written", nil, 0o644); !errors.Is(err, syscall.EROFS) {
		t.Errorf("writing in its root: %v", err)
	}
}
