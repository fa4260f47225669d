package plugin

import (
	golog "log"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestLogHandler(t *testing.T) {
	var got strings.Builder
	defer golog.SetOutput(golog.Writer())
	defer golog.SetFlags(golog.Flags())
	golog.SetOutput(&got)
	golog.SetFlags(0)

	logger := slog.New(logHandler{})
	logger.Debug("hidden")
	logger.Info("up", "lid", 7)
	logger.With("interface", "ib0").WithGroup("peer").Warn("100% odd", "name", "a b\n\x1b[2J")
	logger.Error("two\nlines\x1b[2J")

	want := `[INFO] plugin/ibarp: up lid=7
[WARNING] plugin/ibarp: 100% odd interface=ib0 peer.name="a b\n\x1b[2J"
[ERROR] plugin/ibarp: two
[ERROR] plugin/ibarp: lines` + "\ufffd[2J\n"
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
