package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const root = "../.."

func glob(t *testing.T, patterns ...string) []string {
	t.Helper()
	var paths []string
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil || len(found) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		paths = append(paths, found...)
	}
	return paths
}

// codeBlocks returns the text of a page's fenced blocks in one language.
func codeBlocks(page, language string) []string {
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

var (
	timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?`)
	spaces    = regexp.MustCompile(`[ \t]+`)
	prompt    = regexp.MustCompile(`(?m)^\$ `)
)

// plain leaves out what differs from one run to the next: the times, and the padding of columns.
func plain(text string) string {
	text = spaces.ReplaceAllString(timestamp.ReplaceAllString(text, "TIME"), " ")
	return strings.ReplaceAll(strings.TrimSpace(text), " \n", "\n")
}

// A terminal runs the commands of one page, in a folder that has bin/ibarpctl.
type terminal struct {
	t        *testing.T
	corefile string
	server   *server
}

func (term *terminal) command(line string) *exec.Cmd {
	line = strings.ReplaceAll(line, "-p 1053", "-p "+term.server.port)
	command := exec.CommandContext(term.t.Context(), "sh", "-c", line)
	command.Env = append(os.Environ(), "IBARP_SOCKET=ibarp.sock")
	return command
}

func (term *terminal) run(line, want string) {
	t := term.t
	t.Helper()
	background, isBackground := strings.CutSuffix(line, " &")
	switch {
	case line == "make run":
		term.server = startCold(t, term.corefile)
	case line == "make run-gpu":
		term.server = startCold(t, strings.Replace(term.corefile, " simulate\n", " simulate 16 gpu\n", 1))
	case isBackground:
		command := term.command("exec " + background)
		check(t, command.Start())
		t.Cleanup(func() { _ = command.Wait() })
	case want == "":
		output, err := term.command(line).CombinedOutput()
		if err != nil || len(output) > 0 {
			t.Fatalf("%s: %v\n%s", line, err, output)
		}
	default:
		term.await(line, want)
	}
}

// await repeats a command, since the test types faster than news of a fault travels.
func (term *terminal) await(line, want string) {
	term.t.Helper()
	deadline := time.Now().Add(patience)
	for {
		output, _ := term.command(line).CombinedOutput() // Several commands report a fault in their status.
		if plain(string(output)) == plain(want) {
			return
		}
		if time.Now().After(deadline) {
			term.t.Fatalf("%s printed\n%s\nand the page has\n%s", line, output, want)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func TestTheManualsCommandsPrintWhatItShows(t *testing.T) {
	if _, err := exec.LookPath("dig"); err != nil {
		t.Skip("the commands need dig")
	}
	program := buildIbarpctl(t)
	corefile := strings.ReplaceAll(readFile(t, root+"/Corefile.example"), ":1053 ", " ")
	for _, path := range glob(t, "README.md", "docs/guide/*.md") {
		session := strings.Join(codeBlocks(readFile(t, path), "console"), "")
		if session == "" {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Chdir(t.TempDir())
			check(t, os.Symlink(filepath.Dir(string(program)), "bin"))
			term := &terminal{t: t, corefile: corefile}
			for _, step := range prompt.Split(session, -1)[1:] {
				line, want, _ := strings.Cut(step, "\n")
				term.run(line, want)
			}
		})
	}
}

// The rig runs the whole programs.
func TestTheGuidesCodeIsFromTheExamples(t *testing.T) {
	for _, c := range []struct{ page, language, source string }{
		{"applications.md", "go", "examples/watch/main.go"},
		{"applications.md", "c", "examples/lookup.c"},
		{"applications.md", "python", "examples/lookup.py"},
		{"install.md", "yaml", "deploy/ansible/ibarp.yaml"},
	} {
		source := strings.Join(strings.Fields(readFile(t, filepath.Join(root, c.source))), " ")
		blocks := codeBlocks(readFile(t, filepath.Join(root, "docs/guide", c.page)), c.language)
		if len(blocks) == 0 {
			t.Errorf("%s has no block of %s", c.page, c.language)
		}
		for _, block := range blocks {
			if !strings.Contains(source, strings.Join(strings.Fields(block), " ")) {
				t.Errorf("%s lacks this block of %s:\n%s", c.source, c.page, block)
			}
		}
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w\- ]`)
)

func anchorsOf(page string) []string {
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestNoLinkIsBroken(t *testing.T) {
	for _, path := range glob(t, "*.md", "*/*.md", "docs/*/*.md") {
		for _, match := range link.FindAllStringSubmatch(readFile(t, path), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := filepath.Join(filepath.Dir(path), cmp.Or(file, filepath.Base(path)))
			_, err := os.Stat(target)
			switch {
			case strings.HasPrefix(file, "https://"):
			case err != nil:
				t.Errorf("%s: %v", path, err)
			case anchor != "" && !slices.Contains(anchorsOf(readFile(t, target)), anchor):
				t.Errorf("%s: %s has no heading %s", path, target, anchor)
			}
		}
	}
}

func TestTheGuideIsShortAndForUsers(t *testing.T) {
	const maxWords = 7000
	words := 0
	for _, path := range glob(t, "docs/guide/*.md") {
		page := readFile(t, path)
		words += len(strings.Fields(page))
		if strings.Contains(page, "maintainers/") {
			t.Errorf("%s sends its reader to a page for maintainers", path)
		}
	}
	if words > maxWords {
		t.Errorf("the guide has %d words, and may have %d", words, maxWords)
	}
}
