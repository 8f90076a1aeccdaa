package dockerd

import (
	"context"
	"slices"

	"github.com/nodeprep/nodeprep/pkg/internal/docker"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
)

// FalloutOf names the containers that a restart of another service would stop,
// through their units or through dockerd's, and the services that merely restart with it.
func FalloutOf(ctx context.Context, node *host.Node, service string) (containers, services []string, err error) {
	reasons, err := dependants(ctx, node.Systemd, service)
	if err != nil {
		return nil, nil, err
	}
	tie, tied := reasons[docker.Service]
	if delete(reasons, docker.Service); !tied {
		f, err := sortFallout(node, reasons, nil)
		return f.containers, f.services, err
	}
	var p Planner
	if err := p.Observe(ctx, node); err != nil {
		return nil, nil, err
	}
	if p.facts.live != nil && !p.facts.live.info.LiveRestoreEnabled {
		if containers, err = p.facts.containers(); err != nil {
			return nil, nil, err
		}
	}
	if len(containers) > 0 {
		containers[len(containers)-1] += " (" + docker.Service + " " + tie + ", and live-restore is off)"
	}
	f, err := withAttached(node, reasons)
	if err != nil {
		return nil, nil, err
	}
	return slices.Concat(containers, f.containers), append(f.services, docker.Service), nil
}
