package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/config"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/node"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

// session is what makes two peers the same one, whatever their names.
type session struct {
	node, selector string
	address        model.Address
}

func sessionOf(peer model.Peer) (session, bool) {
	address, err := model.ParseAddress(peer.PeerIP)
	return session{peer.Node, strings.Join(strings.Fields(peer.NodeSelector), " "), address.Key()}, err == nil
}

// wantPeers states the peers of one node or, with no node, of the cluster.
func (p *Planner) wantPeers(nodeName string, peers []config.Peer) {
	if len(peers) == 0 {
		return
	}
	existing := map[session][]string{}
	for name, peer := range p.Snapshot.Peers {
		if s, valid := sessionOf(peer); valid && peer.Node == nodeName {
			existing[s] = append(existing[s], name)
		}
	}
	for _, wanted := range peers {
		for feature, used := range map[model.Feature]bool{
			model.PeerPort: wanted.IP.Port != 0, model.NodeSelector: wanted.NodeSelector != "", model.PeerPassword: wanted.PasswordSecret != "",
		} {
			if used {
				p.require(feature)
			}
		}
		peer := model.Peer{Node: nodeName, NodeSelector: string(wanted.NodeSelector), PeerIP: wanted.IP.String(), AS: wanted.AS}
		s, _ := sessionOf(peer)
		ref := model.Ref{Kind: model.KindPeer, Name: p.peerName(p.Client.Dialect.PeerName(nodeName, wanted.IP), existing[s])}
		if stored := p.Snapshot.Peers[ref.Name]; slices.Contains(existing[s], ref.Name) {
			peer.PeerIP, peer.NodeSelector = stored.PeerIP, stored.NodeSelector // as they are spelled there
		}
		p.want(ref, keyPeer, peer)
		if wanted.PasswordSecret != "" {
			p.want(ref, keyPassword, model.Peer{Password: &model.Password{SecretKeyRef: wanted.PasswordSecret.Key()}})
		}
	}
}

// peerName adopts a peer that is already there, since of two for one session Calico uses either.
func (p *Planner) peerName(usual string, equal []string) string {
	held := func(name string) bool { return p.holds(model.Ref{Kind: model.KindPeer, Name: name}.String()) }
	slices.Sort(equal)
	if i := slices.IndexFunc(equal, held); i >= 0 {
		return equal[i]
	}
	other, taken := p.Snapshot.Peers[usual]
	switch {
	case slices.Contains(equal, usual):
	case len(equal) > 0:
		return equal[0]
	case taken && !held(usual):
		p.refuse("the BGPPeer %s already exists for another session (%s, on %s): rename or delete it", usual, cmp.Or(other.PeerIP, other.PeerSelector), scopeOf(other))
	case p.Client.Dialect == model.V3:
		if err := model.V3.CheckName(usual); err != nil {
			p.refuse("cannot name the peer: %w", err)
		}
	}
	return usual
}

func scopeOf(peer model.Peer) string {
	if peer.NodeSelector != "" {
		return "the nodes with " + peer.NodeSelector
	}
	return cmp.Or(peer.Node, "all nodes")
}

func (p *Planner) wantPool(wanted config.Pool) {
	network := wanted.CIDR.Prefix()
	ref := model.Ref{Kind: model.KindPool, Name: p.Client.Dialect.PoolName(network.String())}
	pool := model.Pool{CIDR: network.String()}
	var stored *model.Pool
	for _, name := range slices.Sorted(maps.Keys(p.Snapshot.Pools)) {
		other := p.Snapshot.Pools[name]
		switch theirs, _ := netip.ParsePrefix(other.CIDR); {
		case theirs.Masked() == network && stored == nil:
			ref.Name, pool.CIDR, stored = name, other.CIDR, &other
		case theirs.Overlaps(network):
			p.refuse("--pool: %s overlaps the pool %s (%s): choose another network, or remove that pool first", network, name, other.CIDR)
		}
	}
	if other, taken := p.Snapshot.Pools[ref.Name]; taken && stored == nil {
		p.refuse("--pool: the IPPool %s already exists for another network, %s: rename or delete it", ref.Name, other.CIDR)
	}
	if size := model.BlockSize(network); stored == nil && network.Bits() > size {
		p.refuse("--pool: %s is smaller than one of Calico's blocks: choose a /%d or larger", network, size)
	}
	p.want(ref, keyCIDR, pool)
	differs := false
	if wanted.Encapsulation != "" {
		modes := wanted.Encapsulation.Modes()
		if modes.VXLANMode != model.ModeNever {
			p.require(model.VXLAN)
		} else if modes.IPIPMode == model.ModeCrossSubnet {
			p.require(model.CrossSubnet)
		}
		pool.IPIPMode, pool.VXLANMode = modes.IPIPMode, modes.VXLANMode
		differs = stored != nil && modes != model.Encapsulation{IPIPMode: stored.IPIPMode, VXLANMode: stored.VXLANMode}
		p.want(ref, keyEncapsulation, pool)
	}
	if wanted.NATOutgoing != nil {
		pool.NATOutgoing = *wanted.NATOutgoing
		differs = differs || stored != nil && stored.NATOutgoing != pool.NATOutgoing
		p.want(ref, keyNAT, pool)
	}
	if differs && stored.Operator {
		p.refuse("--pool: the Tigera operator owns the IPPool %s and would write it back: change spec.calicoNetwork.ipPools with `kubectl edit installation default`", ref.Name)
	}
}

// hazards lists what keeps the peers of this scope from working as they read.
func (p *Planner) hazards(s *model.Snapshot) []lint.Finding {
	var findings []lint.Finding
	warn := func(rule, message, fix string) {
		findings = append(findings, warning(rule, node.Source{}, message, fix))
	}
	peers := p.Settings.Peers
	if p.Cluster {
		peers = p.Settings.Cluster.Peers
	}
	ours := make(map[model.Address]bool, len(peers))
	for _, peer := range peers {
		ours[peer.IP.Key()] = true
	}
	global, scoped := map[model.Address]string{}, map[model.Address][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Peers)) {
		peer := s.Peers[name]
		if !peer.AS.InRange() {
			warn("bad-as-number", fmt.Sprintf("the BGPPeer %s has the AS number %s, which stops calicoctl from listing any peer", name, peer.AS), "correct or delete that peer")
		}
		switch session, valid := sessionOf(peer); {
		case !valid || !ours[session.address]:
		case peer.Global():
			global[session.address] = name
		case p.Cluster || peer.Node == p.Name:
			scoped[session.address] = append(scoped[session.address], name)
		}
	}
	for _, peer := range peers {
		if hider, hidden := global[peer.IP.Key()], scoped[peer.IP.Key()]; hider != "" && hidden != nil {
			warn("peer-hidden", fmt.Sprintf("the global peer %s hides %s: Calico uses only the global one for %s", hider, some(hidden), peer.IP), "keep one of them")
		}
		if selected := (model.Peer{NodeSelector: string(peer.NodeSelector)}); selected.NodeSelector != "" && len(nodesOf(s, selected)) == 0 {
			warn("selector-matches-nothing", fmt.Sprintf("no node has %s, so none peers with %s", peer.NodeSelector, peer.IP), "label the nodes, or correct the selector")
		}
	}
	return findings
}

// nodesOf lists the nodes that have the peer.
func nodesOf(s *model.Snapshot, peer model.Peer) []string {
	has := peer.Nodes()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Nodes)), func(name string) bool { return !has(name, s.Nodes[name]) })
}

// NoBGP says why the cluster runs no BGP, if it does not. n is this node's files.
func (f *Facts) NoBGP(n *node.Node) (lint.Finding, bool) {
	const variable = "CALICO_NETWORKING_BACKEND"
	backend, fix := n.Variable(variable), "set it to bird"
	if set := f.DaemonSet; set != nil {
		backend, fix = node.Source{Value: set.Env[variable], What: variable + " in " + set.String()}, "set calico_backend to bird in the ConfigMap calico-config (Kubespray: calico_network_backend)"
		if set.Operator {
			fix = "set spec.calicoNetwork.bgp to Enabled with `kubectl edit installation default`"
		}
	}
	types := strings.Split(f.ClusterType, ",")
	switch value := strings.ToLower(backend.Value); {
	case value == "vxlan" || value == "none":
		return warning("no-bgp", backend, fmt.Sprintf("the cluster runs no BGP, so peers do nothing: %s is %s", backend, backend.Value), fix), true
	case value == "" && f.DaemonSet == nil && slices.Contains(types, "k8s") && !slices.Contains(types, "bgp"):
		return warning("no-bgp", backend, "the cluster runs no BGP, so peers do nothing: its type is "+f.ClusterType, "enable BGP where Calico is installed"), true
	}
	return lint.Finding{}, false
}
