package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/test/plugintest"
)

// writeFullHistory fills a state folder with the flaps of a cluster of 4,000 hosts.
func writeFullHistory(b *testing.B, dir string) {
	const size = 32 << 20
	var lines bytes.Buffer
	start := time.Now().Add(-7 * 24 * time.Hour).UTC().Truncate(time.Millisecond)
	for n := 0; lines.Len() < size; n++ {
		port := n / 2 % 32000
		e := api.Event{
			Format: api.EventFormat, Time: start.Add(time.Duration(n) * time.Second), Number: uint64(n + 1),
			Type: []api.EventType{api.PortDown, api.PortUp}[n%2], Old: "up", New: "down", Cause: "host",
			Node: hw.GUID(1<<40 + port/8), Name: fmt.Sprintf("gpu%04d", port/8), GUID: hw.GUID(2<<40 + port),
			Device: fmt.Sprint("mlx5_", port%8), Port: 1, LID: hw.LID(1000 + port), Rate: 400 * hw.Gbps, Downs: 1,
		}
		e.Kind = e.Type.Kind(false)
		if err := json.NewEncoder(&lines).Encode(e); err != nil {
			b.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "simulated-history-old.jsonl"), lines.Bytes(), 0o600); err != nil {
		b.Fatal(err)
	}
	b.Logf("%d events", bytes.Count(lines.Bytes(), []byte{'\n'}))
}

func BenchmarkFullHistory(b *testing.B) {
	dir := b.TempDir()
	writeFullHistory(b, dir)
	server := plugintest.Start(b, "ib.internal", "simulate 4", "state "+dir)
	newEnv := func() Env {
		return Env{Socket: server.Socket, Stdin: strings.NewReader("rlid 1234\n"), Stdout: io.Discard, Stderr: io.Discard}
	}
	Run(b.Context(), newEnv(), []string{"health"}) // This waits until the server has read its history.
	for _, line := range []string{"history", "history gpu0007", "flaps", "explain --at 12h"} {
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				if status := Run(b.Context(), newEnv(), strings.Fields(line)); exitStatus(status) > exitFinding {
					b.Fatalf("status %d", status)
				}
			}
		})
	}
}
