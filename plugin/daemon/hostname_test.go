package daemon

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestNodeName(t *testing.T) {
	for hostname, want := range map[string]string{
		"node07":                "node07",
		"GPU-7.Cluster.example": "gpu-7",
		"":                      "",
		"(none)":                "",
		"ip.example":            "",
		"localhost.localdomain": "",
	} {
		if got := nodeName(hostname); got != want {
			t.Errorf("%q gives %q, not %q", hostname, got, want)
		}
	}
}

func TestEachNewHostNameIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readings := []string{"localhost", "node07", "node07", "gpu3"}
		read := func() string {
			name := readings[0]
			readings = readings[1:]
			return name
		}
		var reported []string
		report := func(name string) { reported = append(reported, name) }

		ctx, cancel := context.WithTimeout(t.Context(), 4*hostNamePoll+hostNamePoll/2)
		defer cancel()
		followHostName(ctx, "localhost", read, report)
		if want := []string{"node07", "gpu3"}; !slices.Equal(reported, want) {
			t.Errorf("got %v, want %v", reported, want)
		}
	})
}
