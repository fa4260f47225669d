package kernelopts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func hostWith(t *testing.T, corefile string) (root string) {
	t.Helper()
	root = t.TempDir()
	path := filepath.Join(root, corefilePath)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(corefile), 0o644); err != nil {
		t.Fatal(err)
	}
	return root
}

// set returns the Corefile and whether the drop-in exists. It also checks that a repeat changes nothing.
func set(t *testing.T, root string, on bool) (corefile string, hasDropIn bool) {
	t.Helper()
	if _, err := Set(root, on); err != nil {
		t.Fatal(err)
	}
	if changed, err := Set(root, on); len(changed) > 0 || err != nil {
		t.Errorf("a repeat changed %q, with the error %v", changed, err)
	}
	text, _ := os.ReadFile(filepath.Join(root, corefilePath))
	_, err := os.Stat(filepath.Join(root, dropInPath))
	return string(text), err == nil
}

func TestThePackagedCorefileComesBackAsItWas(t *testing.T) {
	packaged, err := os.ReadFile("../../../../deploy/package/Corefile")
	if err != nil {
		t.Fatal(err)
	}
	root := hostWith(t, string(packaged))
	want := strings.ReplaceAll(string(packaged), "# kernel_", "kernel_")
	if got, hasDropIn := set(t, root, true); got != want || !hasDropIn {
		t.Errorf("the drop-in exists: %v. The Corefile is:\n%s", hasDropIn, got)
	}
	if got, hasDropIn := set(t, root, false); got != string(packaged) || hasDropIn {
		t.Errorf("the drop-in exists: %v. The Corefile is:\n%s", hasDropIn, got)
	}
}

func TestEditedCorefiles(t *testing.T) {
	for before, want := range map[string]string{
		". {\r\n\tibarp zone { # ours\r\n\t\tkernel_paths\r\n\t}\r\n}\r\n": ". {\r\n\tibarp zone { # ours\r\n\t    kernel_arp\r\n\t\tkernel_paths\r\n\t}\r\n}\r\n",
		"ibarp {\n}\n# kernel_arp\n":                                       "ibarp {\n    kernel_paths\n    kernel_arp\n}\n# kernel_arp\n",
	} {
		if got, _ := set(t, hostWith(t, before), true); got != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}

func TestTakeoverKeepsTheCapability(t *testing.T) {
	root := hostWith(t, "ibarp {\n takeover\n}\n")
	set(t, root, true)
	if _, hasDropIn := set(t, root, false); !hasDropIn {
		t.Error("the drop-in is gone")
	}
}

func TestACorefileThatCannotHaveTheOptionsIsLeftAlone(t *testing.T) {
	for corefile, want := range map[string]string{". {\n ibarp\n}\n": "no line opens a block", "ibarp {\n paths  off\n}\n": "paths  off"} {
		changed, err := Set(hostWith(t, corefile), true)
		if len(changed) > 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %q, it changed %q and gave %v", corefile, changed, err)
		}
	}
}
