package doctor

import (
	"errors"
	"testing"
	"testing/fstest"
)

// withFiles returns a change that reads the resolver's facts from these files.
func withFiles(lookupErr error, files map[string]string) func(*Facts) {
	root := fstest.MapFS{}
	for path, content := range files {
		root[path] = &fstest.MapFile{Data: []byte(content)}
	}
	return func(f *Facts) {
		f.Resolver = ReadResolver(root)
		f.Resolver.Err = lookupErr
	}
}

func TestResolverChecks(t *testing.T) {
	failure := errors.New("no")
	module := func(lookupErr error, settings string) func(*Facts) {
		return withFiles(lookupErr, map[string]string{"etc/nsswitch.conf": "hosts: files ibarp dns\n", "etc/ibarp/nss.conf": settings})
	}
	atPort53 := func(f *Facts) {
		f.Resolver.Err = failure
		f.Status.DNS = ":53"
	}
	runCases(t, healthy, map[string]diagnosisCase{
		"no module":          {withFiles(failure, nil), "warn resolver", "ibarpctl nss enable; or put DNS=127.0.0.1:1053"},
		"no module, port 53": {atPort53, "warn resolver", "nameserver 127.0.0.1"},
		"the module works":   {module(nil, ""), "", ""},
		"no socket":          {module(failure, ""), "warn resolver", "control /run/ibarp/control.sock"},
		"a wrong nss.conf":   {module(failure, "zone"), "warn resolver", "correct /etc/ibarp/nss.conf"},
		"another zone":       {module(failure, "zone other.example"), "warn resolver", `"zone ib.internal"`},
		"another port":       {module(failure, "server 127.0.0.1:53"), "warn resolver", "the server is at 127.0.0.1:1053"},
		"a low port":         {module(nil, "server 127.0.0.1:1023"), "", ""},
		"a high port":        {module(nil, "server 127.0.0.1:1053"), "warn nss-port", "delete the server line"},
	})
}

func TestNscd(t *testing.T) {
	const on = "\tenable-cache\t\tpasswd\t\tyes\n\tenable-cache\t\thosts\t\tyes\n"
	running := func(settings string) func(*Facts) {
		return withFiles(nil, map[string]string{"run/nscd/socket": "", "etc/nscd.conf": settings})
	}
	runCases(t, healthy, map[string]diagnosisCase{
		"it caches hosts":       {running(on), "warn nscd", "enable-cache hosts no"},
		"it is not running":     {withFiles(nil, map[string]string{"etc/nscd.conf": on}), "", ""},
		"a later line says no":  {running(on + "enable-cache hosts no# for ibarp\n"), "", ""},
		"the line is a comment": {running("# enable-cache hosts yes\nenable-cache passwd yes\n"), "", ""},
	})
}
