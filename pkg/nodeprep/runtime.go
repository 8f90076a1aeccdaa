package nodeprep

import (
	"context"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/cli"
	"github.com/nodeprep/nodeprep/pkg/nodeprep/internal/dockerd"
)

func observeRuntime(ctx context.Context, r *run) (change.Planner, error) {
	if !r.Request.Covers(change.MainPart) && !r.Request.Covers(dockerd.ServicesPart) {
		return change.Planners{}, nil
	}
	docker := &dockerd.Planner{Settings: r.Settings.Runtime, HasServices: len(r.Settings.Services) > 0}
	for _, service := range r.Settings.Services {
		docker.StartsFlannel = docker.StartsFlannel || service.Preset == "flannel"
	}
	return docker, docker.Observe(ctx, r.Node)
}

func runtimeHealth(ctx context.Context, r *run) []cli.Health {
	return []cli.Health{dockerd.Health(ctx, r.Node)}
}
