package dockerd

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/docker"
	"github.com/nodeprep/nodeprep/pkg/internal/format"
)

// reloadDefaults has the options that a reload applies, each with the value that
// turns it off: a reload ignores a key that was merely removed.
var reloadDefaults = map[string]string{
	liveRestore: "false", "debug": "false", "label": "[]", "registry-mirror": "[]", "insecure-registry": "[]",
	"allow-nondistributable-artifacts": "[]", "add-runtime": "{}", "default-runtime": `"runc"`, "default-shm-size": `"64M"`,
	"shutdown-timeout": "15", "max-concurrent-downloads": "3", "max-concurrent-uploads": "5", "max-download-attempts": "5",
}

// needsEmptyNode has the options that cannot change under running containers: a
// restart would lose sight of those, or keep the old bridge for their sake.
var needsEmptyNode = []string{
	"data-root", "storage-driver", cgroupDriver, imageStore, "userns-remap", "exec-root", "containerd", "containerd-namespace",
	"bip", "bip6", "mtu", "bridge", "fixed-cidr", "fixed-cidr-v6", "ipv6", "default-gateway", "default-gateway-v6", "icc", "ip", "ip-masq",
}

const imageStore = "containerd-snapshotter"

// effect sorts the options that have to change by what that takes.
type effect struct {
	reload, restart []string
	// stop lists those of restart that need an empty node.
	stop []string
	// lingering lists the options whose removal leaves the daemon as it is.
	lingering []string
}

// settingsOf flattens a configuration, so that two can be compared option by option.
func settingsOf(c *docker.Config) map[string]string {
	all := map[string]string{"the program": c.Program}
	for key, raw := range c.Keys {
		all[docker.FlagOf(key)] = string(raw)
	}
	for _, flag := range c.Flags {
		all[flag.Name] = strings.Join(c.Values(flag.Name), " ")
	}
	for _, name := range proxyVariables {
		all[name] = c.Env[name].Value
	}
	all[cgroupDriver] = c.CgroupDriver()
	all["exec-opt"] = strings.Join(slices.DeleteFunc(c.Values("exec-opt"), func(o string) bool { return strings.HasPrefix(o, docker.CgroupDriverOption) }), " ")
	all[imageStore], _, _ = format.JSON{}.Get(c.Text, format.Key("features", imageStore))
	all["data-root"], _ = configured(c, "data-root")
	all["mtu"], _ = configured(c, "mtu")
	delete(all, "graph")
	return all
}

// effectOf compares the goal with the files as they are, with those that dockerd
// started on, and with what it shows. l is nil if it is down.
func effectOf(before, loaded, after *docker.Config, l *live, managed []string) effect {
	var e effect
	was, started, goal := settingsOf(before), settingsOf(loaded), settingsOf(after)
	options := slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(started)), slices.Collect(maps.Keys(goal)))
	slices.Sort(options)
	var unloaded []string
	for _, option := range slices.Compact(options) {
		_, reloadable := reloadDefaults[option]
		reloadable = reloadable && !loaded.HasFlag(option) && !after.HasFlag(option)
		differs := started[option] != goal[option]
		if reloadable {
			differs = was[option] != goal[option]
		}
		want, visible := configured(after, option)
		if option == cgroupDriver && !visible && differs {
			want, visible = defaultCgroupDriver(), true
		}
		lacking := l != nil && visible && !l.has(option, want)
		switch {
		case l != nil && visible && !lacking:
			// It is live already, whatever the files said.
		case differs && goal[option] == "" && (option == "bip" || option == "storage-driver"):
			e.lingering = append(e.lingering, option)
		case !differs && (!lacking || !slices.Contains(managed, option)):
			if lacking && option != "bip" && option != "mtu" {
				unloaded = append(unloaded, option)
			}
		case reloadable:
			e.reload = append(e.reload, option)
		default:
			e.restart = append(e.restart, option)
		}
	}
	// A reload makes dockerd forget the authorization plugins of its command line.
	if loaded.HasFlag("authorization-plugin") && len(e.restart) == 0 {
		e.restart, e.reload = e.reload, nil
	}
	// Our restart would also bring in what someone else has written and not yet restarted for.
	if len(e.restart) > 0 {
		e.stop = slices.DeleteFunc(slices.Concat(e.restart, unloaded), func(option string) bool { return !slices.Contains(needsEmptyNode, option) })
	}
	return e
}
