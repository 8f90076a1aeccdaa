package node

import (
	"strings"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
)

// Since reports whether calico-node is at least this version; an unknown one counts as new.
func (n *Node) Since(major, minor int) bool {
	return n.Version == model.Version{} || n.Version.AtLeast(major, minor)
}

// NameVariable is the variable that names the node in calico-node's generation.
func (n *Node) NameVariable() string {
	if !n.Since(1, 0) || n.Version.Beta() {
		return "HOSTNAME"
	}
	return "NODENAME"
}

// CNINameKey is the same for the CNI plugin that was released with it.
func (n *Node) CNINameKey() string {
	if !n.Since(1, 1) {
		return "hostname"
	}
	return "nodename"
}

// AgentName is the name that calico-node takes at its next start.
func (n *Node) AgentName() Source {
	var recorded Source
	if n.Since(3, 1) && (n.Agent == nil || n.Agent.Sees(NameFile)) {
		recorded = n.Recorded
	}
	recorded.Value = strings.TrimSpace(recorded.Value)
	return first(n.Variable(n.NameVariable()), recorded, n.folded(n.Variable("HOSTNAME")), n.folded(n.Hostname))
}

// CNIName is the name under which the CNI plugin files pods.
func (n *Node) CNIName() Source {
	if n.CNI == nil {
		return Source{}
	}
	var nodename, recorded Source
	if n.CNINameKey() == "nodename" {
		nodename = n.CNI.Nodename
	}
	if n.Since(3, 1) && n.CNI.NameFile == NameFile {
		recorded = n.Recorded
	}
	return first(nodename, recorded, n.CNI.Hostname, n.folded(n.Hostname))
}

// KubernetesName is the name that the kubelet registers, unless a cloud provider chooses it.
func (n *Node) KubernetesName() Source {
	hostname := n.Hostname
	hostname.Value = strings.ToLower(hostname.Value)
	return first(n.Kubelet, hostname)
}

// folded is a host name as Calico takes it: in lower case since version 3.
func (n *Node) folded(s Source) Source {
	if n.Since(3, 0) {
		s.Value = strings.ToLower(s.Value)
	}
	return s
}

func first(sources ...Source) Source {
	for _, s := range sources {
		if s.Value != "" {
			return s
		}
	}
	return Source{}
}
