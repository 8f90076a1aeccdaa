package lab

import (
	"path/filepath"
	"strings"
	"testing"
)

// Plugins returns the plugins' names, such as nodeprep.
func Plugins(t testing.TB) (names []string) {
	t.Helper()
	commands, _ := filepath.Glob(filepath.Join(Repo(t), "cmd", "kubectl-*"))
	for _, command := range commands {
		names = append(names, strings.TrimPrefix(filepath.Base(command), "kubectl-"))
	}
	if names == nil {
		t.Fatal("cmd has no plugin")
	}
	return names
}

// Binary returns the path of a built plugin.
func Binary(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(BinDir(t), "kubectl-"+name)
}
