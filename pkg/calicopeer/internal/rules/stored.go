package rules

import (
	"context"
	"io/fs"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/config"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/settings"
)

// storedAction returns what --endpoint-to-host has chosen on this node. Settings that cannot be read choose nothing.
func storedAction(tree fs.FS) model.Action {
	engine := change.Engine{Owner: config.Plugin, Archive: treeArchive{change.NodeArchive(nil), tree}}
	if engine.Load(context.Background()) != nil {
		return ""
	}
	text := engine.Current().Intent.Settings
	stored, err := settings.Decode[config.Settings]("", []byte(text), config.Kind, text)
	if err != nil {
		return ""
	}
	return stored.EndpointToHost
}

// treeArchive reads the node's archive from a tree, which is all that a rule is given.
type treeArchive struct {
	change.Archive
	tree fs.FS
}

func (a treeArchive) Load(_ context.Context, name string) ([]byte, error) {
	data, _ := host.ReadFile(a.tree, a.String()+"/"+name)
	return data, nil
}
