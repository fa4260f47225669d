//go:build fabric

package containers

import (
	"errors"
	"io"
	"os"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ibarp/coredns-ibarp/test/fabric/internal/rig"
)

const shipped = "../../../deploy/kubernetes/"

// A manifest holds what the tests need from a YAML file: its one pod, and the files of its ConfigMap.
type manifest struct {
	podName string
	pod     podSpec
	files   map[string]string
}

type podSpec struct {
	HostNetwork     bool                 `yaml:"hostNetwork"`
	SecurityContext map[string]yaml.Node `yaml:"securityContext"`
	InitContainers  []containerSpec      `yaml:"initContainers"`
	Containers      []containerSpec
	Volumes         []volume
}

type volume struct {
	Name      string
	ConfigMap *struct{} `yaml:"configMap"`
}

type containerSpec struct {
	Command, Args   []string
	SecurityContext securityContext `yaml:"securityContext"`
	Resources       struct{ Limits map[string]string }
	VolumeMounts    []volumeMount `yaml:"volumeMounts"`
}

type volumeMount struct {
	Name      string
	MountPath string `yaml:"mountPath"`
	ReadOnly  bool   `yaml:"readOnly"`
}

type securityContext struct {
	RunAsUser                uint32 `yaml:"runAsUser"`
	AllowPrivilegeEscalation *bool  `yaml:"allowPrivilegeEscalation"`
	ReadOnlyRootFilesystem   bool   `yaml:"readOnlyRootFilesystem"`
	Capabilities             struct{ Drop, Add []string }
	SeccompProfile           struct{ Type string } `yaml:"seccompProfile"`
	// Unknown collects all other settings, so that a test fails rather than ignore one.
	Unknown map[string]yaml.Node `yaml:",inline"`
}

func readManifest(t *testing.T, path string) manifest {
	t.Helper()
	file, err := os.Open(path)
	rig.Must(t, err)
	defer file.Close()

	var m manifest
	decoder := yaml.NewDecoder(file)
	for {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Data     map[string]string
			Spec     struct {
				Pod      podSpec `yaml:",inline"`
				Template struct{ Spec podSpec }
			}
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return m
		}
		rig.Must(t, err)
		switch object.Kind {
		case "ConfigMap":
			m.files = object.Data
		case "DaemonSet":
			m.pod = object.Spec.Template.Spec
		case "Pod":
			m.podName = object.Metadata.Name
			m.pod = object.Spec.Pod
		}
	}
}
