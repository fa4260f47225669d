package nss

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEnabled(t *testing.T) {
	for content, want := range map[string]bool{
		"passwd: files\nhosts:\tfiles ibarp dns\n": true,
		" hosts:ibarp dns\n":                       true,
		"hosts: ibarp[NOTFOUND=continue] dns\n":    true,
		"hosts: dns\nhosts: ibarp\n":               true,
		"hosts: files IBARP dns\n":                 false,
		"hosts: files dns # ibarp\n":               false,
		"#hosts: ibarp\nhosts: dns\nrpc: ibarp\n":  false,
		"": false,
	} {
		if got := Enabled(hostWith(map[string]string{SwitchPath: content})); got != want {
			t.Errorf("%q: got %v", content, got)
		}
	}
}

func expectEdit(t *testing.T, action Action, content, want string) {
	t.Helper()
	got, err := editText(content, action)
	if err != nil || got != want {
		t.Errorf("%s %q: got %q, %v; want %q", action, content, got, err, want)
	}
}

func TestEnableCanBeRepeatedAndUndone(t *testing.T) {
	const before, after = "# hosts: files dns\npasswd: files sss\n", "networks: files dns\nhostsx: files\n"
	for _, c := range []struct{ without, with string }{
		{"hosts:          files dns\n", "hosts:          files ibarp dns\n"},
		{"hosts: files\n", "hosts: files ibarp\n"},
		{"hosts:dns\n", "hosts:ibarp dns\n"},
		{"hosts:\tfiles\tdns\r\n", "hosts:\tfiles\tibarp dns\r\n"},
		{"  hosts : files dns # files first\n", "  hosts : files ibarp dns # files first\n"},
		{"hosts files dns\n", "hosts files ibarp dns\n"},
		{"hosts: myhostname files dns\n", "hosts: myhostname files ibarp dns\n"},
		{"hosts: files mdns4_minimal [NOTFOUND=return] dns\n", "hosts: files ibarp mdns4_minimal [NOTFOUND=return] dns\n"},
		{"hosts: files\nhosts: files dns\n", "hosts: files ibarp\nhosts: files ibarp dns\n"},

		// After files, the module would not be reached.
		{"hosts:   dns files\n", "hosts:   ibarp dns files\n"},
		{"hosts: mymachines resolve [!UNAVAIL=return] files\n", "hosts: mymachines ibarp resolve [!UNAVAIL=return] files\n"},
		{"hosts: files [ NOTFOUND = return ] dns\n", "hosts: ibarp files [ NOTFOUND = return ] dns\n"},

		// This is a template of authselect's.
		{`hosts: files {if "a":b [NOTFOUND=return] }dns` + "\n", `hosts: files ibarp {if "a":b [NOTFOUND=return] }dns` + "\n"},
	} {
		without := before + c.without + after
		with := before + c.with + after
		expectEdit(t, Enable, without, with)
		expectEdit(t, Enable, with, with)
		expectEdit(t, Disable, with, without)
		expectEdit(t, Disable, without, without)
	}
}

func TestEnableOnUnusualFiles(t *testing.T) {
	for content, want := range map[string]string{
		"":                               "hosts: files ibarp dns\n",
		"passwd: files":                  "passwd: files\nhosts: files ibarp dns\n",
		"hosts: files dns":               "hosts: files ibarp dns\n",
		"hosts: files# only\n":           "hosts: files ibarp # only\n",
		"hosts: ibarp files dns\n":       "hosts: ibarp files dns\n",
		"hosts: files ibarp ibarp dns\n": "hosts: files ibarp dns\n",
		"hosts: resolve [!UNAVAIL=return] files ibarp\n": "hosts: ibarp resolve [!UNAVAIL=return] files\n",
	} {
		expectEdit(t, Enable, content, want)
	}
}

func TestDisableOnUnusualFiles(t *testing.T) {
	for content, want := range map[string]string{
		"passwd: files":                             "passwd: files",
		"hosts: files ibarp ibarp dns\n":            "hosts: files dns\n",
		"hosts: files ibarp [UNAVAIL=return] dns\n": "hosts: files dns\n",
		"hosts: files ibarp2 dns # ibarp\n":         "hosts: files ibarp2 dns # ibarp\n",
	} {
		expectEdit(t, Disable, content, want)
	}
}

// writeSwitch writes an nsswitch.conf in a new folder, and returns its path.
func writeSwitch(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nsswitch.conf")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func expectContent(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestAWrongFileIsLeftAlone(t *testing.T) {
	for content, want := range map[string]string{
		"rpc: files\nhosts: files [NOTFOUND=return dns\n": "line 2: it has a bracket",
		"hosts: [NOTFOUND=return] dns\n":                  "line 1: it has a bracket",
		"\ufeffhosts: files nis\n":                        "line 1: glibc ignores this line",
		`hosts: "files dns"`:                              "is not the name of a source",
		"hosts: files \\\n dns\n":                         "is not the name of a source",
		"Hosts: files nis\n":                              "line 1: glibc ignores this line",
		"hosts: files\u00a0dns\n":                         "line 1: it has a character that is not ASCII",
		"rpc: files\rhosts: files\r":                      "line 1: it has a carriage return",
		"\xff\xfeh\x00o\x00s\x00":                         "UTF-16",
	} {
		path := writeSwitch(t, content)
		result, err := Edit(hostWith(nil), path, Enable)
		if err != nil || result.Changed || !strings.Contains(result.Problem, want) {
			t.Errorf("%q: got %+v, %v; want %q", content, result, err, want)
		}
		expectContent(t, path, content)
	}
}

func TestEditKeepsTheModeAndLeavesNoOtherFile(t *testing.T) {
	path := writeSwitch(t, "hosts: files dns\n")
	must(t, os.Chmod(path, 0o444))
	got, err := Edit(hostWith(nil), path, Enable)
	must(t, err)
	if diff := cmp.Diff(Result{File: path, Hosts: "files ibarp dns", Enabled: true, Changed: true}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	expectContent(t, path, "hosts: files ibarp dns\n")

	file, err := os.Stat(path)
	must(t, err)
	if file.Mode() != 0o444 {
		t.Errorf("the mode is now %v", file.Mode())
	}
	files, err := os.ReadDir(filepath.Dir(path))
	if err != nil || len(files) != 1 {
		t.Errorf("the folder holds %v, %v", files, err)
	}
}

// linkSwitch makes a link to a file of this name and content, and returns the link's path.
func linkSwitch(t *testing.T, name, content string) string {
	t.Helper()
	folder := t.TempDir()
	target := filepath.Join(folder, name)
	must(t, os.MkdirAll(filepath.Dir(target), 0o755))
	must(t, os.WriteFile(target, []byte(content), 0o644))
	link := filepath.Join(folder, "nsswitch.conf")
	must(t, os.Symlink(target, link))
	return link
}

func TestALinkAndItsFileAreLeftAlone(t *testing.T) {
	link := linkSwitch(t, "static/nsswitch.conf", "hosts: files dns\n")
	result, err := Edit(hostWith(nil), link, Enable)
	if err != nil || result.Enabled || !strings.Contains(result.Problem, `"hosts: files ibarp dns"`) {
		t.Errorf("got %+v, %v", result, err)
	}
	expectContent(t, link, "hosts: files dns\n")
	_, err = os.Readlink(link)
	must(t, err)

	// If no change is needed, a link is no problem.
	result, err = Edit(hostWith(nil), link, Disable)
	if err != nil || result.Problem != "" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestUnderAuthselectItSaysWhatToDo(t *testing.T) {
	const (
		banner       = "# Generated by authselect\n"
		sssd         = "/usr/share/authselect/default/sssd/nsswitch.conf"
		minimal      = "/usr/share/authselect/default/minimal/nsswitch.conf"
		ownHostsLine = "hosts: files dns\n"
	)
	for name, c := range map[string]struct {
		files  map[string]string
		action Action
		// isCopy says that the link has been replaced with a plain file.
		isCopy bool
		want   []string
	}{
		"the profile leaves hosts to the user's file": {
			files:  map[string]string{selectionPath: "sssd\n", sssd: "passwd: sss\n", userSwitchPath: ownHostsLine},
			action: Enable,
			want:   []string{"ibarpctl nss enable --file /etc/authselect/user-nsswitch.conf", "authselect apply-changes"},
		},
		"a feature does so": {
			files:  map[string]string{selectionPath: "minimal\nwith-custom-hosts\n", minimal: ownHostsLine, userSwitchPath: ownHostsLine},
			action: Disable,
			want:   []string{"ibarpctl nss disable --file /etc/authselect/user-nsswitch.conf", "authselect apply-changes"},
		},
		"a stock profile sets hosts": {
			files:  map[string]string{selectionPath: "sssd\nwith-sudo\n$(reboot)\n", sssd: ownHostsLine, userSwitchPath: ownHostsLine},
			action: Enable,
			want: []string{
				"authselect create-profile ibarp --base-on sssd --symlink-meta --symlink-pam --symlink-dconf",
				"ibarpctl nss enable --file /etc/authselect/custom/ibarp/nsswitch.conf",
				"authselect select custom/ibarp with-sudo",
			},
		},
		"a custom profile": {
			files:  map[string]string{selectionPath: "custom/site\n", "/etc/authselect/custom/site/nsswitch.conf": ownHostsLine},
			action: Enable,
			want:   []string{"ibarpctl nss enable --file /etc/authselect/custom/site/nsswitch.conf", "authselect apply-changes"},
		},
		"sed has replaced the link": {
			files:  map[string]string{selectionPath: "sssd\nwith-sudo\n", sssd: ownHostsLine},
			action: Disable,
			isCopy: true,
			want:   []string{"authselect select sssd with-sudo --force"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			content := banner + "hosts: files dns\n"
			if c.action == Disable {
				content = banner + "hosts: files ibarp dns\n"
			}
			path := linkSwitch(t, "authselect/nsswitch.conf", content)
			if c.isCopy {
				path = writeSwitch(t, content)
			}
			result, err := Edit(hostWith(c.files), path, c.action)
			must(t, err)
			if diff := cmp.Diff(c.want, result.Steps); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			expectContent(t, path, content)
		})
	}
}
