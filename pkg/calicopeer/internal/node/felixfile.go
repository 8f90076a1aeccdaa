package node

import (
	"io/fs"
	"regexp"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/format"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

// FelixKey is the action's name in Felix's own file.
const FelixKey = "DefaultEndpointToHostAction"

// FelixINI edits Felix's own file, whose sections mean nothing and whose keys have any letter case.
type FelixINI struct{}

// Name implements format.Format.
func (FelixINI) Name() string { return "felix-ini" }

// find returns the offsets of the last line that assigns the key, and of its value.
func (FelixINI) find(doc, key string) []int {
	line := regexp.MustCompile(`(?im)^\x{feff}?[ \t]*` + regexp.QuoteMeta(key) + `[ \t]*[=:][ \t"']*([^\s#;"']*).*\n?`)
	if all := line.FindAllStringSubmatchIndex(doc, -1); all != nil {
		return all[len(all)-1]
	}
	return nil
}

// Get implements format.Format.
func (f FelixINI) Get(doc, key string) (string, bool, error) {
	if at := f.find(doc, key); at != nil {
		return doc[at[2]:at[3]], true, nil
	}
	return "", false, nil
}

// Set implements format.Format.
func (f FelixINI) Set(doc, key, value string) (string, error) {
	if at := f.find(doc, key); at != nil {
		return doc[:at[2]] + value + doc[at[3]:], nil
	}
	newline := format.Newline(doc)
	if doc != "" && !strings.HasSuffix(doc, "\n") {
		doc += newline
	}
	return doc + key + " = " + value + newline, nil
}

// Delete implements format.Format.
func (f FelixINI) Delete(doc, key string) (string, error) {
	for at := f.find(doc, key); at != nil; at = f.find(doc, key) {
		doc = doc[:at[0]] + doc[at[1]:]
	}
	return doc, nil
}

// Empty implements format.Format.
func (FelixINI) Empty(doc string) bool { return strings.TrimSpace(doc) == "" }

func felixFileAction(fsys fs.FS, agent *Agent) Source {
	name, visible := agent.hostPath(felixFile)
	if !visible {
		return Source{}
	}
	data, _ := fs.ReadFile(fsys, strings.TrimPrefix(name, "/"))
	doc := string(data)
	if at := (FelixINI{}).find(doc, FelixKey); at != nil {
		return Source{doc[at[2]:at[3]], FelixKey, unit.Pos{File: name, Line: format.LineAt(doc, at[2])}}
	}
	return Source{}
}
