package calicopeer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/bgp"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/config"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/datastore"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/felix"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/node"
	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/cli"
	"github.com/nodeprep/nodeprep/pkg/internal/service"
)

const waitPoll = 500 * time.Millisecond

// peerRow is one session that a node is to have.
type peerRow struct {
	Name   string        `json:"name"`
	Node   string        `json:"node"`
	IP     model.Address `json:"ip"`
	AS     model.AS      `json:"as"`
	State  string        `json:"state"`
	Reason string        `json:"reason"`
}

type actionRow struct {
	Value  string `json:"value"`
	Source string `json:"source"`
	// Live is the action of the rule in force, if there is one.
	Live string `json:"live"`
}

type statusFields struct {
	datastore.Info
	Node           string     `json:"node,omitempty"`
	Peers          []peerRow  `json:"peers"`
	EndpointToHost *actionRow `json:"endpointToHost,omitempty"`
}

func (p *plugin) status(ctx context.Context, r *run) (cli.Status, error) {
	s, err := p.survey(ctx, r)
	if err != nil {
		return cli.Status{}, err
	}
	var status cli.Status
	fields := statusFields{Info: p.calico.Info, Peers: s.wantedSessions(r, true)}
	if err := s.fillStates(ctx, fields.Peers); err != nil {
		return status, err
	}
	status.Attention = len(down(fields.Peers)) > 0
	if r.Noun != clusterNoun {
		var health cli.Health
		fields.Node = s.name
		fields.EndpointToHost, health = s.endpointToHost(ctx)
		status.Health = append(status.Health, health)
	}
	if r.Noun != clusterNoun && r.Settings.NodeImage != "" {
		health := cli.Health{Name: node.Service}
		health.Healthy, health.Detail = service.Running{Name: node.Service}.Health(ctx, r.Node)
		status.Health = append(status.Health, health)
	}
	status.Fields = fields
	status.Text = func(w io.Writer) {
		if len(fields.Peers) == 0 {
			fmt.Fprintln(w, "No peers are configured.")
			return
		}
		rows := [][]string{{"NODE", "PEER", "AS", "STATE", "REASON"}}
		for _, row := range fields.Peers {
			rows = append(rows, []string{row.Node, row.IP.String(), row.AS.String(), row.State, row.Reason})
		}
		cli.Table(w, rows)
	}
	return status, nil
}

// wantedSessions lists the sessions of the run's own peers and, with all, of every other peer that its nodes have.
func (s *survey) wantedSessions(r *run, all bool) []peerRow {
	nodes, scope := []string{s.name}, s.name
	if r.Noun == clusterNoun {
		nodes, scope = slices.Sorted(maps.Keys(s.Snapshot.Nodes)), ""
	}
	type key struct {
		node    string
		address model.Address
	}
	rows := map[key]peerRow{}
	add := func(name string, peer model.Peer) {
		address, err := model.ParseAddress(peer.PeerIP)
		if err != nil {
			return // it picks its peers by their labels
		}
		has, among := peer.Nodes(), nodes
		if peer.Node != "" && len(nodes) > 1 {
			among = []string{peer.Node}
		}
		for _, n := range among {
			record, known := s.Snapshot.Nodes[n]
			k := key{n, address.Key()}
			// No node peers with itself.
			if (known || n == s.name) && has(n, record) && !slices.Contains(record.Addresses(), address.IP) {
				rows[k] = peerRow{Name: name, Node: n, IP: address, AS: peer.AS}
			}
		}
	}
	for _, peer := range peersOf(r) {
		add(s.Client.Dialect.PeerName(scope, peer.IP), asStored(scope, peer))
	}
	// Of two peers for one session, the global one counts.
	for _, global := range []bool{false, true} {
		for _, name := range slices.Sorted(maps.Keys(s.Snapshot.Peers)) {
			if peer := s.Snapshot.Peers[name]; all && peer.Global() == global {
				add(name, peer)
			}
		}
	}
	return append([]peerRow{}, slices.SortedFunc(maps.Values(rows), func(a, b peerRow) int {
		return cmp.Or(strings.Compare(a.Node, b.Node), a.IP.IP.Compare(b.IP.IP), cmp.Compare(a.IP.Port, b.IP.Port))
	})...)
}

func asStored(nodeName string, peer config.Peer) model.Peer {
	return model.Peer{Node: nodeName, NodeSelector: string(peer.NodeSelector), PeerIP: peer.IP.String(), AS: peer.AS}
}

func (s *survey) fillStates(ctx context.Context, rows []peerRow) error {
	var nodes []string
	for _, row := range rows {
		nodes = append(nodes, row.Node)
	}
	view, err := s.sessions(ctx, slices.Compact(nodes), true)
	if err != nil {
		return err
	}
	noBGP, off := s.NoBGP(s.Node)
	for i := range rows {
		row := &rows[i]
		session, found := view.Find(row.Node, row.IP)
		switch _, seen := view[row.Node]; {
		case found:
			row.State, row.Reason = session.State, session.Reason()
		case seen:
			row.State, row.Reason = "Missing", "BIRD has no such session: calico-node may go by another name (see `kubectl calicopeer name`), or have no address of this IP version"
		case off:
			row.State, row.Reason = "Unknown", noBGP.Message
		case row.Node == s.local:
			row.State, row.Reason = "Unknown", bgp.ErrNoBIRD.Error()+": is calico-node running?"
		default:
			row.State, row.Reason = "Unknown", "no CalicoNodeStatus reports on the node: run status there"
		}
	}
	return nil
}

func down(rows []peerRow) []peerRow {
	return slices.DeleteFunc(slices.Clone(rows), func(row peerRow) bool { return row.State == bgp.Established })
}

// endpointToHost compares the action that is configured with the rule in force.
func (s *survey) endpointToHost(ctx context.Context) (*actionRow, cli.Health) {
	source := s.EffectiveAction(s.Node, s.name, s.Snapshot.Felix)
	row := &actionRow{Value: cmp.Or(source.Value, string(model.Drop)), Source: source.String()}
	health := cli.Health{Name: "endpoint-to-host", Healthy: true, Detail: row.Value + ", from " + row.Source}
	rule, err := felix.Live(ctx)
	switch row.Live = string(rule.Action); {
	case err != nil:
		health.Detail += "; " + err.Error()
	case row.Live != row.Value:
		health.Healthy = false
		health.Detail += fmt.Sprintf("; but %s has %s: Felix has not taken the setting up", rule.Where, row.Live)
	default:
		health.Detail += "; in force in " + rule.Where
	}
	if source.Value == "" && (err != nil || rule.Action == model.Drop) {
		health.Healthy = false
		health.Detail += "; pods cannot reach this host until `kubectl calicopeer apply` sets RETURN"
	}
	return row, health
}

// await waits for the sessions of the run's peers.
func (p *plugin) await(ctx context.Context, r *run) error {
	if p.wait == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.wait)
	defer cancel()
	s, err := p.survey(context.WithoutCancel(ctx), r)
	if err != nil {
		return err
	}
	if p.planner.Name != "" && s.name != p.planner.Name {
		s.name, s.local = p.planner.Name, p.planner.Name
	}
	rows := s.wantedSessions(r, false)
	fmt.Fprintf(r.Stderr, "waiting up to %v for %d sessions\n", p.wait, len(rows))
	return change.Poll(ctx, func() error {
		if err := s.fillStates(ctx, rows); err != nil {
			return fmt.Errorf("the change is kept, but its sessions could not be seen within %v: %w", p.wait, err)
		}
		if rows = down(rows); len(rows) == 0 {
			return nil
		}
		faults := []error{fmt.Errorf("the change is kept, but %d sessions are not Established after %v", len(rows), p.wait)}
		for _, row := range rows[:min(len(rows), 10)] {
			faults = append(faults, fmt.Errorf("%s with %s is %s: %s", row.Node, row.IP, row.State, row.Reason))
		}
		select {
		case <-ctx.Done():
		case <-time.After(waitPoll):
		}
		return errors.Join(faults...)
	})
}
