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

func TestEachNewHostNameIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readings, told := []string{"localhost", "node07", "node07", "gpu3"}, []string{}
		ctx, cancel := context.WithTimeout(t.Context(), 4*hostNamePoll+hostNamePoll/2)
		defer cancel()
		followHostName(ctx, "localhost", func() (name string) {
			name, readings = readings[0], readings[1:]
			return name
		}, func(name string) { told = append(told, name) })
		if !slices.Equal(told, []string{"node07", "gpu3"}) {
			t.Errorf("told %v", told)
		}
	})
}
