package daemon

import "testing"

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
