package inventory

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// watched opens and runs a source. Its log may be read once stop has returned.
func watched(t *testing.T, paths ...string) (s *Source, log *bytes.Buffer, stop func()) {
	t.Helper()
	log = new(bytes.Buffer)
	s, err := Open(Config{Files: paths, Log: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	s.pollInterval = time.Hour // Only a notification can then pass these tests.
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return s, log, stop
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestChangesAreNoticed(t *testing.T) {
	for name, save := range map[string]func(t *testing.T, dir, text string){
		"in place": func(t *testing.T, dir, text string) { write(t, dir+"/hosts", text) },
		"by rename": func(t *testing.T, dir, text string) {
			must(t, os.Rename(write(t, dir+"/new", text), dir+"/hosts"))
		},
		"behind a link": func(t *testing.T, dir, text string) {
			_ = os.Symlink("elsewhere/hosts", dir+"/hosts") // It exists already after the first call.
			must(t, os.MkdirAll(dir+"/elsewhere", 0o700))
			write(t, dir+"/elsewhere/hosts", text)
		},
		"as a ConfigMap": func(t *testing.T, dir, text string) {
			_ = os.Symlink("..data/hosts", dir+"/hosts") // It exists already after the first call.
			version := "..v" + strings.Fields(text)[1]
			must(t, os.Mkdir(filepath.Join(dir, version), 0o700))
			write(t, filepath.Join(dir, version, "hosts"), text)
			must(t, os.Symlink(version, dir+"/..data_tmp"), os.Rename(dir+"/..data_tmp", dir+"/..data"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			save(t, dir, "10.0.0.1 elm\n")
			s, _, _ := watched(t, dir+"/hosts")
			for _, host := range []string{"alder", "birch", "cedar"} {
				save(t, dir, "10.0.0.1 "+host+"\n")
				await(t, host, func() bool { return s.Current().ByName(host) != nil })
				wantHosts(t, s.Current(), host+" [10.0.0.1]")
			}
		})
	}
}

func TestLastGoodContentsOutliveABadFile(t *testing.T) {
	dir := t.TempDir()
	a := write(t, dir+"/a", "10.0.0.1 alder\n")
	b := write(t, dir+"/b", "10.0.0.2 birch\n")
	s, log, stop := watched(t, a, b)

	for i, spoil := range []func(){
		func() { write(t, b, "<html>\n") },
		func() { write(t, b, "") },
		func() { must(t, os.Remove(b)) },
	} {
		spoil()
		await(t, "a failure", func() bool { return s.Stats().Failures > uint64(i) })
		wantHosts(t, s.Current(), "alder [10.0.0.1]", "birch [10.0.0.2]")
		if !s.Stats().Stale {
			t.Error("not marked as stale")
		}
	}

	write(t, b, "10.0.0.3 cedar\nnonsense\n")
	await(t, "recovery", func() bool { return !s.Stats().Stale })
	wantHosts(t, s.Current(), "alder [10.0.0.1]", "cedar [10.0.0.3]")
	if got := s.Stats(); got.Hosts != 2 || got.Problems != 1 || got.Reloads == 0 {
		t.Errorf("stats are %+v", got)
	}
	stop()
	for _, want := range []string{"not in a known format", "is empty", "no such file", "still serving the last good", b + ":2: "} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("log lacks %q:\n%s", want, log)
		}
	}
}

func TestOutputThatShowsNoFabricReplacesNothing(t *testing.T) {
	for name, c := range map[string]struct{ good, bad string }{
		"an adapter alone":    {listed("alder HCA-1", 1, 1, 5), `Ca 1 "H-8" # "head HCA-1"`},
		"a port with no peer": {listed("alder HCA-1", 1, 1, 5), "CA 0 1 0x9 4x SDR 'head HCA-1'"},
		"a dump's heading":    {listed("alder HCA-1", 1, 1, 5), "#\n# Topology file: generated on Mon Mar  2 09:00:00 2026\n#\n"},
		"no neighbour":        {neighbour("10.0.0.1", 1, 1), "10.0.0.1 dev ib0 FAILED"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := write(t, t.TempDir()+"/file", c.bad)
			s, _, _ := watched(t, path)
			if s.Stats().Problems != 1 {
				t.Errorf("at the start, stats are %+v", s.Stats())
			}
			write(t, path, c.good)
			await(t, "the good file", func() bool { return s.Current().ByPort(1) != nil })
			write(t, path, c.bad)
			await(t, "a failure", func() bool { return s.Stats().Stale })
			if s.Current().ByPort(1) == nil {
				t.Error("the last good contents are gone")
			}
		})
	}
}

func TestCommentsAloneDoNotReplaceACommandsOutput(t *testing.T) {
	for name, good := range map[string]string{
		"ibnetdiscover": listed("alder HCA-1", 1, 1, 5),
		"ip neigh":      neighbour("10.0.0.1", 1, 1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := write(t, t.TempDir()+"/file", "# saved by cron\n"+good)
			s, log, stop := watched(t, path)
			write(t, path, "# saved by cron\n")
			await(t, "the change", func() bool { return s.Stats().Failures+s.Stats().Reloads > 0 })
			stop()
			if s.Current().ByPort(1) == nil || !strings.Contains(log.String(), "only comments") {
				t.Errorf("the last good contents are gone, or the log does not say why they stay:\n%s", log)
			}
		})
	}
}

func TestACommentEmptiesAHostsFile(t *testing.T) {
	path := write(t, t.TempDir()+"/hosts", "10.0.0.1 alder\n")
	s, _, _ := watched(t, path)
	write(t, path, "# none for now\n")
	await(t, "an empty inventory", func() bool { return s.Stats().Hosts == 0 })
}
