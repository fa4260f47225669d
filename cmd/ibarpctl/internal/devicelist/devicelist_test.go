package devicelist

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

var ports = []hw.PortID{
	{Device: "mlx5_0", Number: 1},
	{Device: "mlx5_1", Number: 1},
	{Device: "mlx5_1", Number: 2},
	{Device: "mlx5_10", Number: 1},
}

// newProcess takes files by their absolute paths, and variables by their names.
func newProcess(t *testing.T, contents map[string]string) Process {
	t.Helper()
	p := Process{Root: t.TempDir(), Home: func() string { return "/home/ann" }}
	p.LookupEnv = func(name string) (string, bool) {
		value, isSet := contents[name]
		return value, isSet
	}
	for path, text := range contents {
		if !filepath.IsAbs(path) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(p.Root+path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(p.Root+path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

// wantAllowed checks the value that lists all the ports which the site allows.
func wantAllowed(t *testing.T, library *Library, contents map[string]string, want string) {
	t.Helper()
	site, err := library.ReadSite(newProcess(t, contents))
	if err != nil {
		t.Fatalf("%q: %v", contents, err)
	}
	allowed := slices.DeleteFunc(slices.Clone(ports), func(port hw.PortID) bool { return site.WhyExcluded(port) != "" })
	if got := site.Value(allowed); got != want {
		t.Errorf("%q allows %s, want %s", contents, got, want)
	}
}

func TestNCCLSyntax(t *testing.T) {
	for value, want := range map[string]string{
		"":                         "=mlx5_0:1,mlx5_1:1,mlx5_1:2,mlx5_10:1",
		"mlx5":                     "=mlx5_0:1,mlx5_1:1,mlx5_1:2,mlx5_10:1",
		"mlx5_1":                   "=mlx5_1:1,mlx5_1:2,mlx5_10:1",
		"mlx5_1:1":                 "=mlx5_1:1,mlx5_10:1",
		"=mlx5_1":                  "=mlx5_1:1,mlx5_1:2",
		"=mlx5_1:2,,mlx5_0":        "=mlx5_0:1,mlx5_1:2",
		"^mlx5_1":                  "=mlx5_0:1",
		"^=mlx5_1:1,mlx5_0":        "=mlx5_1:2,mlx5_10:1",
		"^":                        "=",
		"=mlx5_0:1:0:1,mlx5_1:2:3": "=mlx5_0:1:0:1,mlx5_1:2:3",
		"=mlx5_1::4":               "=mlx5_1:1:4,mlx5_1:2:4",
	} {
		wantAllowed(t, NCCL, map[string]string{ncclVariable: value}, want)
	}
}

func TestNCCLTakesTheFirstSettingThatItReads(t *testing.T) {
	contents := map[string]string{"/etc/nccl.conf": "#NCCL_IB_HCA=mlx5\nNCCL_IB_HCA==mlx5_0\nNCCL_IB_HCA=mlx5"}
	wantAllowed(t, NCCL, contents, "=mlx5_0:1")
	contents["/home/ann/.nccl.conf"] = "NCCL_IB_HCA=mlx5_10"
	wantAllowed(t, NCCL, contents, "=mlx5_10:1")
	contents["NCCL_CONF_FILE"] = "/job/nccl.conf" // It hides the user's file, even while it is missing.
	wantAllowed(t, NCCL, contents, "=mlx5_0:1")
	contents["/job/nccl.conf"] = "NCCL_IB_HCA==mlx5_1:2"
	wantAllowed(t, NCCL, contents, "=mlx5_1:2")
	contents[ncclVariable] = "=mlx5_1:1"
	wantAllowed(t, NCCL, contents, "=mlx5_1:1")
}

func TestALineThatTheLibraryIgnoresNeverWidensTheList(t *testing.T) {
	wantAllowed(t, NCCL, map[string]string{
		"/home/ann/.nccl.conf": "export NCCL_IB_HCA=mlx5_0,mlx5_10",
		"/etc/nccl.conf":       "NCCL_IB_HCA=^mlx5_0",
	}, "=mlx5_10:1")
	wantAllowed(t, UCX, map[string]string{
		"/etc/ucx/ucx.conf": "UCX_NET_DEVICES=mlx5_0:1\n[One model]\nCPU model=Grace\nUCX_NET_DEVICES=all",
	}, "mlx5_0:1")
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{
		"\ufeffNCCL_IB_HCA==mlx5_0,mlx5_10\r\n",
		"NCCL_DEBUG=INFO\rNCCL_IB_HCA==mlx5_0,mlx5_10\r",
		"NCCL_IB_HCA='=mlx5_0,mlx5_10'",
		"  export NCCL_IB_HCA = \"=mlx5_0, mlx5_10\"  # not the storage adapter",
	} {
		wantAllowed(t, NCCL, map[string]string{"/etc/nccl.conf": text}, "=mlx5_0:1,mlx5_10:1")
	}
}

func TestUCXSyntax(t *testing.T) {
	for value, want := range map[string]string{
		"all":           "mlx5_0:1,mlx5_1:1,mlx5_1:2,mlx5_10:1",
		"mlx5_1:1,eth0": "mlx5_1:1",
		"mlx5_1":        "mlx5_1:1,mlx5_1:2",
		"mlx5_?:1":      "mlx5_0:1,mlx5_1:1",
		"^mlx5_1:1,lo":  "mlx5_0:1,mlx5_1:2,mlx5_10:1",
	} {
		wantAllowed(t, UCX, map[string]string{ucxVariable: value}, want)
	}
}

func TestUCXTakesTheLastSettingThatItReads(t *testing.T) {
	contents := map[string]string{"/etc/ucx/ucx.conf": "UCX_NET_DEVICES=all\nUCX_NET_DEVICES = mlx5_0:1 ; compute"}
	wantAllowed(t, UCX, contents, "mlx5_0:1")
	contents["HOME"] = "/home/ann"
	contents["/home/ann/ucx.conf"] = "UCX_NET_DEVICES=mlx5_1:1"
	wantAllowed(t, UCX, contents, "mlx5_1:1")
	contents["UCX_CONFIG_DIR"] = "/job"
	contents["/job/ucx.conf"] = "UCX_NET_DEVICES=mlx5_1:2"
	wantAllowed(t, UCX, contents, "mlx5_1:2")

	t.Chdir(t.TempDir())
	if err := os.WriteFile("ucx.conf", []byte("UCX_NET_DEVICES=mlx5_10:1"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantAllowed(t, UCX, contents, "mlx5_10:1")
}

func TestABadSettingIsNamedWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"\nNCCL_IB_HCA=mlx5_0 mlx5_1":      `NCCL_IB_HCA in /etc/nccl.conf:2: "mlx5_0 mlx5_1" is not of the form`,
		"NCCL_IB_HCA==^mlx5_0":             `NCCL_IB_HCA in /etc/nccl.conf:1: "^mlx5_0" is not of the form`,
		"NCCL_IB_HCA=mlx5_0:one":           `"mlx5_0:one" is not of the form`,
		strings.Repeat("#", maxFileSize+1): "/etc/nccl.conf: it is larger than 1 MiB",
	} {
		_, err := NCCL.ReadSite(newProcess(t, map[string]string{"/etc/nccl.conf": text}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %s", text, err, want)
		}
	}
}
