package unit_test

import (
	"errors"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nodeprep/nodeprep/pkg/unit"
)

const (
	etc = "/etc/systemd/system/"
	lib = "/usr/lib/systemd/system/"
)

// tree is a node's files by absolute path. Content "-> TARGET" makes a link.
type tree map[string]string

func (files tree) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, content := range files {
		file := &fstest.MapFile{Data: []byte(content)}
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			file = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
		fsys[name[1:]] = file
	}
	return fsys
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func (files tree) load(t fataler, name string) *unit.Unit {
	t.Helper()
	u, err := unit.Load(files.fs(), name)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return u
}

func equal[T any](t fataler, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func TestArgumentsKeepTheirOrigin(t *testing.T) {
	u := tree{
		"/lib":                          "-> usr/lib",
		lib + "docker.service":          "[Service]\nExecStart=/bin/false\nEnvironment=OPTS=lost MTU=1400\n",
		etc + "docker.service.d/a.conf": "[Service]\r\nEnvironmentFile=/etc/default/%p\r\nEnvironmentFile=/gone\r\nExecStart=\r\nExecStart=-/usr/bin/dockerd \\\r\n# --debug \\\r\n $OPTS --mtu=${MTU} $$5\r\n",
		"/etc/default/docker":           "# options\nOPTS=\"--label 'a b'\"\n",
	}.load(t, "docker")
	equal(t, u.Path, lib+"docker.service")
	equal(t, u.Problems, nil)
	env, err := u.Environment()
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "a.conf:3") {
		t.Fatalf("got %v for a missing file", err)
	}
	commands, err := u.Commands("ExecStart")
	equal(t, err, nil)
	equal(t, len(commands), 1)
	equal(t, commands[0].Prefix, "-")
	line, file := unit.Pos{File: u.DropIns[0], Line: 5}, unit.Pos{File: "/etc/default/docker", Line: 2}
	equal(t, commands[0].Expand(env), []unit.Arg{
		{Value: "/usr/bin/dockerd", Pos: line},
		{Value: "--label", Pos: file},
		{Value: "a b", Pos: file},
		{Value: "--mtu=1400", Pos: unit.Pos{File: u.Path, Line: 3}},
		{Value: "$5", Pos: line},
	})
}
