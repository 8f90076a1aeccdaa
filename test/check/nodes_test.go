package check_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeprep/nodeprep/test/lab"
)

// expectation is a node's expect.json; see testdata/nodes/README.md.
type expectation struct {
	Plugin, Why string
	Findings    []struct{ Files, Mentions []string }
	Symlinks    map[string]string
}

func layOut(t *testing.T, dir string) (root string, expect expectation) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "expect.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &expect))
	root = t.TempDir()
	must(t, os.CopyFS(root, os.DirFS(filepath.Join(dir, "root"))))
	for name, target := range expect.Symlinks {
		files{name: link(target)}.writeTo(t, root)
	}
	return root, expect
}

func TestNodesFromBugReports(t *testing.T) {
	t.Parallel()
	nodes, _ := filepath.Glob("testdata/nodes/*/expect.json")
	if len(nodes) == 0 {
		t.Fatal("no nodes in testdata")
	}
	for _, file := range nodes {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			t.Parallel()
			root, expect := layOut(t, filepath.Dir(file))
			r := run(t, expect.Plugin, "check", "--root", root, "-o", "json").Want(min(len(expect.Findings), 1))
			for _, want := range expect.Findings {
				if !hasFinding(r.Report(), want.Files, want.Mentions) {
					t.Errorf("%s\nno finding on %q mentions %q: %s", expect.Why, want.Files, want.Mentions, r)
				}
			}
			if len(expect.Findings) == 0 {
				for _, plugin := range plugins {
					t.Run(plugin, func(t *testing.T) { run(t, plugin, "check", "--root", root).Want(0) })
				}
			}
		})
	}
}

func hasFinding(report lab.Report, files, mentions []string) bool {
	for _, f := range report.Findings {
		text := strings.ToLower(f.Message + " " + f.Fix)
		lacks := func(word string) bool { return !strings.Contains(text, strings.ToLower(word)) }
		if f.Severity != "info" && slices.Contains(files, f.File) && !slices.ContainsFunc(mentions, lacks) {
			return true
		}
	}
	return false
}
