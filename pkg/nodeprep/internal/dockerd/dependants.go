package dockerd

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/docker"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

// fallout is what a restart of dockerd takes down with it, live-restore or not.
type fallout struct {
	// containers describes those that their own units would stop.
	containers []string
	// services restart too, but run no container.
	services []string
}

func findFallout(ctx context.Context, node *host.Node) (fallout, error) {
	reasons, err := dependants(ctx, node.Systemd, docker.Service)
	if err != nil {
		return fallout{}, err
	}
	return withAttached(node, reasons)
}

// withAttached is sortFallout, with the services added whose docker client ends with dockerd.
func withAttached(node *host.Node, reasons map[string]string) (fallout, error) {
	attached, err := attachedClients()
	if err != nil {
		return fallout{}, err
	}
	for _, name := range attached {
		reasons[name] = "runs an attached docker client"
	}
	return sortFallout(node, reasons, attached)
}

// sortFallout tells the services that hold a container from the others.
func sortFallout(node *host.Node, reasons map[string]string, attached []string) (fallout, error) {
	units, err := unit.Open(node.Files.Snapshot())
	if err != nil {
		return fallout{}, err
	}
	var f fallout
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		container, found := "", false
		if u, err := units.Load(name); err == nil {
			container, found = containerOf(node.Files, u)
		}
		switch {
		case container != "":
			f.containers = append(f.containers, fmt.Sprintf("%s (%s %s)", container, name, reasons[name]))
		case found || slices.Contains(attached, name):
			f.containers = append(f.containers, fmt.Sprintf("the container of %s (which %s)", name, reasons[name]))
		default:
			f.services = append(f.services, name)
		}
	}
	return f, nil
}

// dependants finds the running services that systemd restarts with one, however indirectly, and says why.
func dependants(ctx context.Context, systemd *host.Systemd, service string) (map[string]string, error) {
	reasons, via := map[string]string{}, map[string]string{service: ""}
	for queue := []string{service}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		state, err := systemd.State(ctx, name)
		if err != nil {
			return nil, err
		}
		if name != service && strings.HasSuffix(name, ".service") && (state.Running() || state.Active == "activating") {
			reasons[name] = "has Requires=, PartOf= or BindsTo= on " + via[name]
		}
		for _, dependant := range state.Dependants {
			if _, seen := via[dependant]; !seen {
				via[dependant], queue = name, append(queue, dependant)
			}
		}
	}
	return reasons, nil
}

// attachedClients lists the services in which a docker client waits on a container. Looking
// at processes, not units, also finds the clients that a wrapper script starts.
func attachedClients() ([]string, error) {
	processes, err := host.Processes()
	var services []string
	for _, process := range processes {
		if !waitsOnContainer(process.Args()) {
			continue
		}
		// A person's own client ends too, but nothing then removes its container.
		if service := process.Service(); !slices.Contains([]string{"", "ssh.service", "sshd.service", "cron.service", "crond.service"}, service) {
			services = append(services, service)
		}
	}
	return services, err
}

func waitsOnContainer(args []string) bool {
	if len(args) < 2 || !slices.Contains([]string{"docker", "docker-current", "docker-compose"}, path.Base(args[0])) {
		return false
	}
	// A detached call ends in a moment, so one that is found running is attached.
	verbs := []string{"run", "start", "attach", "wait", "up"}
	others := []string{"exec", "logs", "events", "stats", "pull", "push", "build", "inspect", "ps"}
	i := slices.IndexFunc(args[1:], func(arg string) bool { return slices.Contains(verbs, arg) || slices.Contains(others, arg) })
	return i >= 0 && slices.Contains(verbs, args[1+i]) && !slices.Contains(args[1+i:min(3+i, len(args))], "-d")
}

// containerOf reports whether a unit starts or stops a container, and its name where that can be told.
func containerOf(tree fs.FS, u *unit.Unit) (name string, found bool) {
	for _, call := range u.DockerCalls() {
		if slices.Contains([]string{"run", "start", "stop", "kill", "rm", "restart", "compose"}, call.Verb) {
			if found = true; call.ContainerName() != "" {
				return call.ContainerName(), true
			}
		}
	}
	for _, key := range []string{"ExecStartPre", "ExecStart", "ExecStop", "ExecStopPost"} {
		commands, _ := u.Commands(key)
		for _, command := range commands {
			found = found || slices.ContainsFunc(command.Words, func(word string) bool {
				return path.Base(word) == "docker-compose" || scriptRunsContainer(tree, word)
			})
		}
	}
	return "", found
}

func scriptRunsContainer(tree fs.FS, file string) bool {
	const maxScript = 256 << 10
	if info, err := fs.Stat(tree, host.Relative(file)); !path.IsAbs(file) || err != nil || info.Size() > maxScript {
		return false
	}
	script, _ := host.ReadFile(tree, file)
	return slices.ContainsFunc([]string{" run", " start", " stop", " rm", " kill", " compose", "-compose", " container"}, func(verb string) bool {
		return strings.Contains(string(script), "docker"+verb)
	})
}

// orphans names the containers that run while dockerd is down, by their shims.
func orphans() ([]string, error) {
	processes, err := host.Processes()
	var ids []string
	for _, process := range processes {
		args := process.Args()
		if i := slices.Index(args, "-id"); i > 0 && i+1 < len(args) && strings.Contains(args[0], "containerd-shim") && slices.Contains(args, "moby") {
			ids = append(ids, fmt.Sprintf("%.12s", args[i+1]))
		}
	}
	return ids, err
}
