package state_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibarp/coredns-ibarp/internal/logtest"
	"github.com/ibarp/coredns-ibarp/internal/state"
)

const fileName = "sample.json"

type sample struct {
	Names []string `json:"names"`
}

var twoNames = sample{Names: []string{"ib0", "ib1"}}

// A server is one process's use of a state folder.
type server struct {
	folder *state.Folder
	file   state.File[sample]
	log    logtest.Buffer
}

func start(dir string) *server {
	s := new(server)
	s.folder = state.Open(dir, slog.New(slog.NewTextHandler(&s.log, nil)))
	s.file = state.NewFile[sample](s.folder, fileName, 1)
	return s
}

// load returns what a new process would find in a folder.
func load(dir string) []string {
	s := start(dir)
	defer s.folder.Close()
	return s.file.Load().Names
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

// folderWith returns a new folder whose file has this text.
func folderWith(t *testing.T, text string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, fileName), []byte(text), 0o600))
	return dir
}

func TestTheSampleIsReadAndWritten(t *testing.T) {
	want := readFile(t, "testdata", fileName)
	if got := load(folderWith(t, want)); !slices.Equal(got, twoNames.Names) {
		t.Errorf("read %q", got)
	}

	dir := filepath.Join(t.TempDir(), "not", "there", "yet")
	s := start(dir)
	if got := s.file.Load(); got.Names != nil || s.log.String() != "" {
		t.Errorf("a first start read %v, and logged %q", got, s.log.String())
	}
	s.file.Save(sample{Names: []string{"replaced"}})
	s.file.Save(twoNames)
	s.folder.Close()
	if got := readFile(t, dir, fileName); got != want {
		t.Errorf("wrote\n%s\nwant\n%s", got, want)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestWithNoFolderNothingIsWrittenUntilThereIsOne(t *testing.T) {
	t.Chdir(t.TempDir())
	s := start("")
	<-s.file.Save(twoNames)
	if entries, _ := os.ReadDir("."); len(entries) > 0 || s.log.String() != "" {
		t.Errorf("it wrote %v, and logged %q", entries, s.log.String())
	}

	dir := t.TempDir()
	s.folder.SetDir(dir)
	s.folder.Close()
	if got := load(dir); !slices.Equal(got, twoNames.Names) {
		t.Errorf("the new folder has %q", got)
	}
}

func TestANewerFileIsLeftAlone(t *testing.T) {
	const newer = `{"version": 2, "data": {"names": ["means something else"]}}`
	dir := folderWith(t, newer)
	s := start(dir)
	if got := s.file.Load(); got.Names != nil {
		t.Errorf("read %v", got)
	}
	if s.log.Count("it has format 2, and this server knows format 1") != 1 {
		t.Errorf("the log is %q", s.log.String())
	}
	s.file.Save(twoNames)
	s.folder.Close()
	if got := readFile(t, dir, fileName); got != newer {
		t.Errorf("the file was replaced by %s", got)
	}
}

func TestADamagedFileIsSetAside(t *testing.T) {
	whole := readFile(t, "testdata", fileName)
	for name, text := range map[string]string{
		"empty":         "",
		"cut":           whole[:len(whole)/2],
		"zeroed":        strings.Repeat("\x00", len(whole)),
		"no version":    `{"data": {"names": ["ib0"]}}`,
		"no data":       `{"version": 1}`,
		"half readable": `{"version": 1, "data": {"names": ["ib0", 7]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			dir := folderWith(t, text)
			s := start(dir)
			if got := s.file.Load(); got.Names != nil {
				t.Errorf("read %v", got)
			}
			if s.log.Count("the file is damaged") != 1 || s.log.Count("kept as sample.json.damaged") != 1 {
				t.Errorf("the log is %q", s.log.String())
			}
			s.file.Save(twoNames)
			s.folder.Close()
			if readFile(t, dir, fileName) != whole || readFile(t, dir, fileName+".damaged") != text {
				t.Error("the new file or the damaged one is lost")
			}
		})
	}
}

func TestAFailedWriteIsLoggedOnceAndTriedAgain(t *testing.T) {
	// A file in the folder's place stops even root from writing.
	dir := filepath.Join(t.TempDir(), "state")
	must(t, os.WriteFile(dir, nil, 0o600))
	synctest.Test(t, func(t *testing.T) {
		s := start(dir)
		defer s.folder.Close()
		<-s.file.Save(sample{})
		<-s.file.Save(twoNames)
		time.Sleep(time.Hour)
		synctest.Wait()
		if s.log.Count("cannot write to the state folder") != 1 {
			t.Errorf("the log is %q", s.log.String())
		}

		must(t, os.Remove(dir))
		time.Sleep(time.Minute)
		synctest.Wait()
		if got := load(dir); !slices.Equal(got, twoNames.Names) || s.log.Count("can be written again") != 1 {
			t.Errorf("the folder has %q, and the log is %q", got, s.log.String())
		}
	})
}

func TestADiskThatHangsHoldsUpNobody(t *testing.T) {
	t.Parallel()
	// Opening a pipe blocks until its other end is opened.
	dir := t.TempDir()
	pipe := filepath.Join(dir, fileName)
	must(t, syscall.Mkfifo(pipe, 0o600))
	s := start(dir)
	written := s.file.Save(twoNames)
	s.folder.Close()
	if s.log.Count("does not respond") != 1 {
		t.Errorf("the log is %q", s.log.String())
	}

	must(t, os.WriteFile(pipe, nil, 0o600))
	<-written
}

func TestAFileThatHangsIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	pipe := filepath.Join(dir, fileName)
	must(t, syscall.Mkfifo(pipe, 0o600))
	s := start(dir)
	defer s.folder.Close()
	if got := s.file.Load(); got.Names != nil || s.log.Count("does not respond") != 1 {
		t.Errorf("read %v, and logged %q", got, s.log.String())
	}
	must(t, os.WriteFile(pipe, nil, 0o600)) // This lets the read end.
}

func TestSystemdMayNameSeveralFolders(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", "/var/lib/ibarp:/var/lib/other")
	if got := state.DefaultDir(); got != "/var/lib/ibarp" {
		t.Errorf("got %q", got)
	}
}
