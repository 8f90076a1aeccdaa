package consumer

import (
	"encoding/json"
	"io/fs"
	"path"
	"slices"
	"strconv"

	"github.com/nodeprep/nodeprep/pkg/internal/format"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
)

const cniDir = "/etc/cni/net.d"

// cniSetting is where Calico's CNI plugin is told about etcd. The plugin runs anew for each pod,
// so a change needs no restart.
type cniSetting struct {
	file, key, value string
	// authority means that it takes HOST:PORT.
	authority bool
}

type cniPlugin struct {
	Type      string      `json:"type"`
	Endpoints string      `json:"etcd_endpoints"`
	Authority string      `json:"etcd_authority"`
	Plugins   []cniPlugin `json:"plugins"`
	Delegate  *cniPlugin  `json:"delegate"`
}

// cniSettings reads the files that the runtime does. The error names one for Calico that it cannot parse.
func cniSettings(tree fs.FS) (found []cniSetting, err error) {
	entries, _ := fs.ReadDir(tree, host.Relative(cniDir)) // a node need not have it
	for _, entry := range entries {
		file := path.Join(cniDir, entry.Name())
		if !slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(file)) {
			continue
		}
		var config cniPlugin
		if text, _ := host.ReadFile(tree, file); json.Unmarshal(text, &config) == nil {
			found = append(found, config.settings(file, "")...)
		} else if fault := format.PlainJSONFault(string(text), "calico"); fault != nil {
			err = fault.In(file)
		}
	}
	return found, err
}

func (p cniPlugin) settings(file, at string) (found []cniSetting) {
	switch {
	case p.Type != "calico":
	case p.Endpoints != "":
		found = append(found, cniSetting{file, at + format.Key("etcd_endpoints"), p.Endpoints, false})
	case p.Authority != "":
		found = append(found, cniSetting{file, at + format.Key("etcd_authority"), p.Authority, true})
	}
	for i, inner := range p.Plugins {
		found = append(found, inner.settings(file, at+format.Key("plugins", strconv.Itoa(i)))...)
	}
	if p.Delegate != nil {
		found = append(found, p.Delegate.settings(file, at+format.Key("delegate"))...)
	}
	return found
}
