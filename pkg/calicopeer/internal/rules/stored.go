package rules

import (
	"io/fs"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/config"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/settings"
)

// storedAction returns what --endpoint-to-host has chosen on this node. Settings that cannot be read choose nothing.
func storedAction(tree fs.FS) model.Action {
	text := change.StoredSettings(tree, config.Plugin)
	stored, err := settings.Decode[config.Settings]("", []byte(text), config.Kind, text)
	if err != nil {
		return ""
	}
	return stored.EndpointToHost
}
