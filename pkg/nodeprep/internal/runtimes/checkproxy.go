package runtimes

import (
	"cmp"
	"io/fs"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/nodeprep/internal/containerd"
	"github.com/nodeprep/nodeprep/pkg/nodeprep/internal/kubelet"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

func proxyOf(n *lint.Node, service string) unit.Variable {
	u := n.Unit(service)
	if u == nil {
		return unit.Variable{}
	}
	env, _ := n.Environment(u)
	return cmp.Or(env["HTTPS_PROXY"], env["https_proxy"], env["HTTP_PROXY"], env["http_proxy"])
}

// checkProxy finds a proxy that is given to a service which does not pull the pods' images.
func checkProxy(n *lint.Node, k *kubelet.Kubelet) {
	if n.Unit(containerd.Unit) == nil || !strings.HasSuffix(k.Endpoint.Value, "/containerd.sock") {
		return
	}
	proxy := cmp.Or(proxyOf(n, "docker.service"), proxyOf(n, "kubelet.service"))
	if proxy.Value == "" || strings.Contains(proxy.Pos.File, "nodeprep") || proxyOf(n, containerd.Unit).Name != "" {
		return
	}
	files, _ := fs.Glob(n.FS, "etc/systemd/system.conf.d/*") // the pattern is sound
	for _, file := range append(files, "etc/systemd/system.conf") {
		if data, _ := host.ReadFile(n.FS, "/"+file); strings.Contains(strings.ToLower(string(data)), "_proxy=") {
			return // DefaultEnvironment= gives it to every service
		}
	}
	n.Report(misplacedProxy, proxy.Pos, proxy.Name+" is set here but not on containerd.service, which pulls the pods' images without a proxy",
		"`kubectl nodeprep apply --runtime containerd --http-proxy URL --https-proxy URL --no-proxy LIST`")
}
