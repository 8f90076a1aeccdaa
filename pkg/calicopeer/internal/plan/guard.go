package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/bgp"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/node"
	"github.com/nodeprep/nodeprep/pkg/internal/change"
)

// askAtMost is how many nodes are asked for their sessions merely to watch them; a guard asks all that it must.
const askAtMost = 9

// link is one node's session.
type link struct {
	node    string
	session bgp.Session
}

func (l link) String() string { return l.node + " with " + l.session.Address.String() }

// guard blocks a change that would cost routes, and returns the sessions in
// scope that are up and that the change is meant to keep.
func (p *Planner) guard(t *change.Transition, scope []string, after *model.Snapshot) ([]link, error) {
	before := p.Snapshot
	leaving, cause := leavingMesh(before, after)
	renumbered := slices.DeleteFunc(slices.Clone(scope), func(name string) bool { return p.asOf(before, name) == p.asOf(after, name) })
	guarded := len(leaving)+len(renumbered) > 0
	nodes := slices.Compact(slices.Sorted(slices.Values(slices.Concat(scope, leaving))))
	// Without a DaemonSet there is rarely anything to answer, and each change would wait for it.
	ask := len(leaving) > 0 && !p.Allow.LoseRoutes || p.DaemonSet != nil && (guarded || len(nodes) <= askAtMost)
	view, err := p.Sessions(p.Context, nodes, ask && !p.Preview)
	if err != nil {
		return nil, err
	}
	risk := func(message string) {
		if p.Allow.LoseRoutes {
			t.Note(warning("loses-routes", node.Source{}, message, ""))
		} else {
			t.Block(fmt.Errorf("%s, or give --allow lose-routes", message))
		}
	}

	old, next := newTopology(before), newTopology(after)
	var kept []link
	var reset []string
	connected := map[string]bool{}
	for _, name := range nodes {
		for _, session := range view[name] {
			was, _ := old.remoteAS(p, name, session)
			will, stays := next.remoteAS(p, name, session)
			switch {
			case !session.Up() || !stays:
			case slices.Contains(renumbered, name) || was != will && was != 0:
				reset = append(reset, link{name, session}.String())
			default:
				connected[name] = connected[name] || !session.Mesh
				if slices.Contains(scope, name) {
					kept = append(kept, link{name, session})
				}
			}
		}
	}
	if stranded := slices.DeleteFunc(leaving, func(name string) bool { return connected[name] }); len(stranded) > 0 {
		message := fmt.Sprintf("%s would cost routes: no session outside the mesh is Established, and stays so, on %s", cause, some(stranded))
		if unknown := view.Unknown(stranded); len(unknown) > 0 {
			message += fmt.Sprintf(" (unknown, which counts as down: %s)", some(unknown))
		}
		risk(message + "; bring a peer up first with --peer and --wait")
	}
	if len(reset) > 0 {
		risk(fmt.Sprintf("the AS change would drop the live sessions of %s until both ends agree; drain the nodes", some(reset)))
	}
	if unseen := view.Unknown(renumbered); len(unseen) > 0 {
		t.Note(warning("sessions-unknown", node.Source{}, "the AS changes on "+some(unseen)+", whose sessions cannot be seen from here; any that are up will drop", "give the routers the new AS too"))
	}
	return kept, nil
}

func (p *Planner) asOf(s *model.Snapshot, name string) model.AS {
	return cmp.Or(s.Nodes[name].AS, s.BGP.AS, p.Client.DefaultAS())
}

func inMesh(s *model.Snapshot, name string) bool {
	return s.BGP.MeshOn() && s.Nodes[name].ReflectorID == ""
}

// leavingMesh lists the nodes that lose a mesh session. A new reflector leaves the mesh, so all others lose theirs with it.
func leavingMesh(before, after *model.Snapshot) (nodes []string, cause string) {
	all := slices.Sorted(maps.Keys(before.Nodes))
	if before.BGP.MeshOn() && !after.BGP.MeshOn() {
		cause = "turning the mesh off"
	}
	var reflector string
	for _, name := range all {
		if before.Nodes[name].ReflectorID == "" && after.Nodes[name].ReflectorID != "" {
			reflector, cause = name, "making "+name+" a route reflector, which takes it out of the mesh,"
		}
	}
	if cause == "" {
		return nil, ""
	}
	return slices.DeleteFunc(all, func(name string) bool { return name != reflector && !inMesh(before, name) }), cause
}

// topology tells which sessions a snapshot calls for.
type topology struct {
	*model.Snapshot
	peers     map[string][]model.Peer // by address
	selecting bool                    // some peer picks other nodes by their labels
	owners    map[string]string       // node names by address
}

func newTopology(s *model.Snapshot) topology {
	t := topology{Snapshot: s, peers: map[string][]model.Peer{}, owners: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(s.Peers)) {
		if address, err := model.ParseAddress(s.Peers[name].PeerIP); err == nil {
			t.peers[address.IP.String()] = append(t.peers[address.IP.String()], s.Peers[name])
		} else if s.Peers[name].PeerSelector != "" {
			t.selecting = true
		}
	}
	for name, record := range s.Nodes {
		for _, ip := range record.Addresses() {
			t.owners[ip.String()] = name
		}
	}
	return t
}

// remoteAS returns the AS that the node expects at a session's far end, and whether it is to have the session at all.
func (t topology) remoteAS(p *Planner, name string, session bgp.Session) (as model.AS, wanted bool) {
	ip := session.Address.IP.String()
	other := t.owners[ip]
	if session.Mesh {
		return p.asOf(t.Snapshot, other), inMesh(t.Snapshot, name) && inMesh(t.Snapshot, other)
	}
	for _, peer := range t.peers[ip] {
		address, _ := model.ParseAddress(peer.PeerIP)
		if session.To(address) && peer.Nodes()(name, t.Nodes[name]) && (!wanted || peer.Global()) {
			as, wanted = peer.AS, true
		}
	}
	if wanted {
		return as, true
	}
	// Plans never touch a peer that has a peerSelector, so a session that only such a one explains stays.
	return p.asOf(t.Snapshot, other), other != "" && t.selecting
}
