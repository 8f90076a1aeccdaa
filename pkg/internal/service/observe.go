package service

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/nodeprep/nodeprep/pkg/internal/docker"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
)

const dockerService = "docker.service"

// container is what dockerd says of one container.
type container struct {
	State struct {
		Running   bool
		Status    string
		Pid       int
		StartedAt time.Time
		Health    struct{ Status string }
	}
	Config struct {
		Image  string
		Labels map[string]string
	}
	HostConfig struct{ Memory, CPUShares int64 }
}

// inspect returns nil if there is no such container.
func inspect(ctx context.Context, name string) (*container, error) {
	c := new(container)
	err := docker.Client{Socket: docker.DefaultSocket}.Get(ctx, "/containers/"+url.PathEscape(name)+"/json", c)
	if errors.Is(err, docker.ErrNotFound) {
		return nil, nil
	}
	return c, err
}

// Observed is the state of some services before a plan.
type Observed struct {
	units      map[string]host.UnitState
	containers map[string]*container
}

// Observe looks at the named services: give those that are wanted and those
// that were. It finds nothing on a copied tree, and wakes no stopped dockerd.
func Observe(ctx context.Context, node *host.Node, names ...string) (*Observed, error) {
	o := &Observed{units: map[string]host.UnitState{}, containers: map[string]*container{}}
	if !node.Live() || len(names) == 0 {
		return o, nil
	}
	daemon, err := node.Systemd.State(ctx, dockerService)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if o.units[name], err = node.Systemd.State(ctx, name+".service"); err != nil {
			return nil, err
		}
		if daemon.Running() {
			if o.containers[name], err = inspect(ctx, name); err != nil {
				return nil, err
			}
		}
	}
	return o, nil
}
