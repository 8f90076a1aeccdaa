package lint

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
)

func TestAddedErrors(t *testing.T) {
	old := Finding{Rule: "r", Severity: Error, File: "/a", Line: 1, Message: "one"}
	moved, reworded, second, milder := old, old, old, old
	moved.File, reworded.Message, second.Message, milder.Severity = "/b", "one, at line 2", "two", Warning
	for name, c := range map[string]struct{ before, after, want []Finding }{
		"moved to another file": {[]Finding{old}, []Finding{moved}, nil},
		"reworded":              {[]Finding{old}, []Finding{reworded}, nil},
		"a second of its kind":  {[]Finding{old}, []Finding{second, old}, []Finding{second}},
		"was only a warning":    {[]Finding{milder}, []Finding{old}, []Finding{old}},
		"a new warning":         {nil, []Finding{milder}, nil},
	} {
		if got := AddedErrors(c.before, c.after); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestQuote(t *testing.T) {
	for line, want := range map[string]string{
		"\ufeff  A=b\r":                           "A=b",
		"password: hunter2":                       "password: *****",
		"password = 'hunter2'":                    "password = *****",
		"ExecStart=/bin/x --token hunter2 --v 2":  "ExecStart=/bin/x --token ***** --v 2",
		"Environment=DB_PASSWORD=a hunter2 B=c":   "Environment=DB_PASSWORD=***** B=c",
		"HTTP_PROXY=http://u:hun ter2@proxy:3128": "HTTP_PROXY=http://u:*****@proxy:3128",
		"ExecStart=/bin/x --key-file /etc/k.pem":  "ExecStart=/bin/x --key-file /etc/k.pem",
		"A=\x1b[2J":                               "A=\ufffd[2J",
	} {
		findings := []Finding{{File: "/f", Line: 1}, {File: "/f", Line: 9}, {File: "/gone", Line: 1}}
		Quote(fstest.MapFS{"f": {Data: []byte(line + "\n")}}, findings)
		if findings[0].Source != want || findings[1].Source+findings[2].Source != "" {
			t.Errorf("%q: got %v, want %q", line, findings, want)
		}
	}
}

func TestVersionFromPackages(t *testing.T) {
	n := NewNode(fstest.MapFS{
		"var/lib/dpkg/status": {Data: []byte("Package: old\r\nStatus: deinstall ok config-files\r\nVersion: 1.0\r\n\r\n" +
			"Package: docker-ce\r\nStatus: hold ok installed\r\nVersion: 5:19.03.15~3-0\r\nDescription: x\r\n Version: 9.9\r\n")},
		"usr/bin/dockerd": {}, "opt/dockerd": {},
	}, false)
	for program, want := range map[string]string{"": "19.3.15", "/usr/bin/dockerd": "19.3.15", "/absent": "19.3.15", "/opt/dockerd": "<nil>"} {
		if got := n.Version(program, "old", "docker-ce").String(); got != want {
			t.Errorf("%q: got %s, want %s", program, got, want)
		}
	}
}

func TestVersionFromTheProgram(t *testing.T) {
	// This test is itself a Go program.
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	files, err := host.OpenFiles(filepath.Dir(self))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := NewNode(files, false).buildInfo("/" + filepath.Base(self)); err != nil {
		t.Errorf("a Go program's build information is not read: %v", err)
	}
	for flags, want := range map[string]string{
		`-w -X "github.com/docker/docker/dockerversion.Version=26.1.4" -X "x.GitCommit=1.2"`: "26.1.4",
		`-X github.com/containerd/containerd/v2/version.Version=v2.1.5 -s`:                   "2.1.5",
		`-X main.built=2024.1`: "<nil>",
	} {
		if got := stampedVersion(flags).String(); got != want {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}
