package e2e

// The files in testdata list the names that users' scripts and dashboards depend on. A test
// here fails if one of those names is lost. A new name passes, and belongs in its list.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// readList returns the lines of a file in testdata, without its comments.
func readList(t *testing.T, name string) []string {
	t.Helper()
	var list []string
	for line := range strings.Lines(readFile(t, filepath.Join("testdata", name))) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			list = append(list, line)
		}
	}
	if len(list) == 0 {
		t.Fatalf("testdata/%s is empty", name)
	}
	return list
}

// without returns the items of list that are not in others.
func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(others, item) })
}

func wantNoneLost(t *testing.T, pinned, current []string) {
	t.Helper()
	if lost := without(pinned, current); len(lost) > 0 {
		t.Errorf("users rely on these, and they are gone:\n%s", strings.Join(lost, "\n"))
	}
}

// findAll returns the first group of each match. It fails the test if nothing matches.
func findAll(t *testing.T, pattern *regexp.Regexp, text string) []string {
	t.Helper()
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %v in:\n%s", pattern, text)
	}
	return found
}

var metricType = regexp.MustCompile(`(?m)^# TYPE coredns_ibarp_(.*)`)

// metricLines returns each metric's name with its type, and each series' name with its labels.
func metricLines(t *testing.T) []string {
	t.Helper()
	page := metricsPage()
	return append(findAll(t, metricType, page), findAll(t, sample, page)...)
}

func TestMetricsKeepTheirNamesTypesAndLabels(t *testing.T) {
	s := start(t, simulation("inventory "+writeFile(t, "10.0.0.8 storage"), "traps"))
	s.ask("TXT demo.svc")
	eventually(t, "the server has seen its ports", func() bool {
		page := metricsPage()
		return strings.Contains(page, `traps_subscribed{device="mlx5_1"`) && strings.Contains(page, "link_state{")
	})
	s.want("TXT _path.node04", path(4, 0, 0), path(4, 1, 1))
	current := metricLines(t)

	// Some metrics are absent under simulate.
	check(t, s.reload(block("ib.internal", ibarpWith("interfaces absent0"))))
	current = append(current, metricLines(t)...)

	wantNoneLost(t, readList(t, "metrics.txt"), current)
}

func TestEveryDocumentedMetricIsPinned(t *testing.T) {
	pinned := []string{ // only the rig has these
		"kernel_arp_entries", "kernel_arp_requests_total", "kernel_neighbours_total", "kernel_paths_total", "takeover_moved", "takeover_stuck",
	}
	for _, line := range readList(t, "metrics.txt") {
		name, _, _ := strings.Cut(line, " ")
		pinned = append(pinned, name)
	}

	_, table, _ := strings.Cut(readFile(t, "../../plugin/README.md"), "## Metrics")
	documented := findAll(t, regexp.MustCompile("(?m)^\\| `(\\w+)` "), table)
	if missing := without(documented, pinned); len(missing) > 0 {
		t.Errorf("the plugin's manual has metrics that testdata/metrics.txt lacks: %q", missing)
	}
}

// An ibarpctl is the path of the built program.
type ibarpctl string

func buildIbarpctl(t *testing.T) ibarpctl {
	t.Helper()
	const source = "../../cmd/ibarpctl"

	// Go reuses a test's result until a folder that the test has read changes.
	check(t, filepath.WalkDir(source, func(_ string, _ fs.DirEntry, err error) error { return err }))

	program := filepath.Join(t.TempDir(), "ibarpctl")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags", "-s -w", "-o", program, source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("building ibarpctl: %v\n%s", err, output)
	}
	return ibarpctl(program)
}

// run returns the program's standard output. Status 1, which reports a finding, counts as success.
func (program ibarpctl) run(t *testing.T, arguments ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), string(program), arguments...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil && command.ProcessState.ExitCode() != 1 {
		t.Fatalf("ibarpctl %q: %v\n%s", arguments, err, &stderr)
	}
	return string(output)
}

func TestIbarpctlKeepsItsCommandsAndFlags(t *testing.T) {
	program := buildIbarpctl(t)
	commandLine := regexp.MustCompile(`(?m)^([a-z]+)$`)
	flagLine := regexp.MustCompile(`(?m)^ +((?:-\w, )?--[-\w]+)`)

	var current []string
	for _, command := range findAll(t, commandLine, program.run(t, "__completeNoDesc", "")) {
		for _, names := range findAll(t, flagLine, program.run(t, command, "--help")) {
			for name := range strings.SplitSeq(names, ", ") {
				current = append(current, command+" "+name)
			}
		}
	}
	wantNoneLost(t, readList(t, "ibarpctl-flags.txt"), current)
}

func TestIbarpctlKeepsItsJSONKeys(t *testing.T) {
	program := buildIbarpctl(t)
	pinned := readList(t, "ibarpctl-keys.txt")
	enterInventoryFolder(t)
	start(t, simulation("control ibarp.sock"))

	program.run(t, "--socket", "ibarp.sock", "sim", "pull", "node01", "mlx5_1")
	eventually(t, "the history has the fault", func() bool { return strings.Contains(program.run(t, "--socket", "ibarp.sock", "flaps"), "node01") })
	current := jsonKeys(t, "flaps", program.run(t, "--json", "--socket", "ibarp.sock", "flaps"))
	check(t, cluster().MakeFault([]string{"plug", "node01", "mlx5_1"}))
	eventually(t, "the port is back", func() bool { return strings.HasPrefix(program.run(t, "--socket", "ibarp.sock", "health"), "ok") })

	for _, arguments := range []string{
		"warm node[01-16]",
		"lookup node02 node04",
		"lookup node05 --service demo",
		"rails node02 node03",
		"env nccl node02",
		"status",
		"cache",
		"verify",
		"lookup demo.svc",
		"pools",
		"health",
		"history",
		"flush",
		"inventory hosts ibnetdiscover.txt",
	} {
		command, _, _ := strings.Cut(arguments, " ")
		output := program.run(t, strings.Fields("--json --socket ibarp.sock "+arguments)...)
		current = append(current, jsonKeys(t, command, output)...)
	}
	wantNoneLost(t, pinned, current)
}

func TestControlSocketKeepsItsJSONKeys(t *testing.T) {
	pinned := readList(t, "socket-keys.txt")
	socket := socketPath(t)
	s := start(t, simulation("control "+socket))
	s.want("TXT _path.node02", path(2, 1, 0), path(2, 0, 1))
	s.want("TXT _path.node04", path(4, 0, 0), path(4, 1, 1))
	s.want("SRV _demo._rdma.node05.ib1.via", "0 0 7471 10-0-1-5.ip.ib1.via.ib.internal.")

	var current []string
	for _, op := range []string{"status", "cache", "verify", "probe", "history", "ports", "hosts", "pools", "flush"} {
		current = append(current, jsonKeys(t, op, callSocket(t, socket, op))...)
	}
	wantNoneLost(t, pinned, current)
}

// callSocket sends a request to the control socket as the manual describes, and returns all the replies.
func callSocket(t *testing.T, socket, op string) string {
	t.Helper()
	conn, err := net.Dial("unix", socket)
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(patience)))

	_, err = fmt.Fprintf(conn, `{"v":1,"op":%q}`+"\n", op)
	check(t, err)
	replies, err := io.ReadAll(conn)
	check(t, err)
	return string(replies)
}

// jsonKeys returns the path to each value in some JSON documents, such as "status .engine.guid".
func jsonKeys(t *testing.T, command, documents string) []string {
	t.Helper()
	var keys []string
	decoder := json.NewDecoder(strings.NewReader(documents))
	for {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return keys
		}
		check(t, err)
		keys = appendKeys(keys, command+" ", document)
	}
}

func appendKeys(keys []string, path string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			keys = appendKeys(keys, path+"."+key, member)
		}
	case []any:
		for _, element := range value {
			keys = appendKeys(keys, path, element)
		}
	default:
		keys = append(keys, path)
	}
	return keys
}
