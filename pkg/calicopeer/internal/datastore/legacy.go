package datastore

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
)

// What calicoctl 0 and 1 have in common.

// unexpected is the error for output that cannot be read. These versions answer
// a command that they do not know with their usage, and exit 0.
func unexpected(output string) error {
	return fmt.Errorf("calicoctl gave an answer that is not its version's: %.120q", output)
}

// readKinds lists a back end whose get reads all objects of a kind.
func readKinds(ctx context.Context, b backend) (*model.Snapshot, error) {
	kinds := model.Kinds()
	parts := make([]*model.Snapshot, len(kinds))
	reads, ctx := errgroup.WithContext(ctx)
	for i, kind := range kinds {
		parts[i] = model.NewSnapshot()
		reads.Go(func() error {
			_, err := b.get(ctx, model.Ref{Kind: kind, Name: model.Default}, parts[i])
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	all := parts[slices.Index(kinds, model.KindBGP)]
	for _, part := range parts {
		maps.Copy(all.Peers, part.Peers)
		maps.Copy(all.Pools, part.Pools)
		maps.Copy(all.Nodes, part.Nodes)
		maps.Copy(all.Felix, part.Felix)
	}
	return all, nil
}

func addLegacyPeer(s *model.Snapshot, node, ip string, as model.AS) (name string) {
	if name = ip; node != "" {
		name = node + "/" + ip
	}
	s.Peers[name] = model.Peer{Node: node, PeerIP: ip, AS: as}
	return name
}

func (c *calicoctl) readBGP(ctx context.Context, into *model.Snapshot, getAS, getMesh []string) error {
	number, err := c.text(ctx, getAS...)
	if err != nil {
		return err
	}
	as, err := model.ParseAS(number)
	if err != nil {
		return unexpected(number)
	}
	mesh, err := c.text(ctx, getMesh...)
	if err != nil {
		return err
	}
	if mesh != "on" && mesh != "off" {
		return unexpected(mesh)
	}
	into.BGP = model.BGP{AS: as, Mesh: new(mesh == "on")}
	return nil
}

func bgpCalls(w write, setAS, setMesh []string) []call {
	var calls []call
	if w.changed["asNumber"] != nil {
		calls = append(calls, command(append(setAS, w.want.BGP.AS.String())...))
	}
	if w.changes("nodeToNodeMeshEnabled") {
		mesh := "off"
		if w.want.BGP.MeshOn() {
			mesh = "on"
		}
		calls = append(calls, command(append(setMesh, mesh)...))
	}
	return calls
}

func (c *calicoctl) runAll(ctx context.Context, calls []call) error {
	for _, call := range calls {
		if _, err := c.run(ctx, call); err != nil {
			return err
		}
	}
	return nil
}
