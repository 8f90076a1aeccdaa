// Package kubelet reads what the kubelet expects of the container runtime.
package kubelet

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/nodeprep/internal/daemon"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

const (
	driverGate      = "KubeletCgroupDriverFromCRI"
	defaultEndpoint = "unix:///run/containerd/containerd.sock"
	dockershim      = "unix:///var/run/dockershim.sock"
)

// The releases that changed how the kubelet finds its runtime.
var (
	withoutDockershim = version.MajorMinor(1, 24)
	withEndpointField = version.MajorMinor(1, 27)
	asksRuntime       = version.MajorMinor(1, 31)
)

// Kubelet is the effective configuration of kubelet.service: its flags beat the
// files in --config-dir, which beat --config. A value that cannot be known is empty.
type Kubelet struct {
	// Driver is the cgroup driver that it is configured with.
	Driver unit.Arg
	// Endpoint is the runtime's socket. For the built-in dockershim it is that one's.
	Endpoint unit.Arg

	node    *lint.Node
	command daemon.Command
	gate    string
	// assumed means that Driver is the default.
	assumed bool
}

// configFile is the part of a KubeletConfiguration that concerns the runtime.
type configFile struct {
	Driver   yaml.Node         `yaml:"cgroupDriver"`
	Endpoint yaml.Node         `yaml:"containerRuntimeEndpoint"`
	Gates    map[string]string `yaml:"featureGates"`
}

// Load reads a node's kubelet. On a node with none, nothing is known.
func Load(n *lint.Node) *Kubelet {
	k := &Kubelet{node: n, command: daemon.CommandOf(n, "kubelet")}
	if !k.Installed() {
		return k
	}
	// As its package ships it, with no arguments, the kubelet has yet to be configured.
	complete, defaults := k.command.Complete && !k.command.Bare(), k.command.Pos
	if file := k.command.Flag("config").Value; file != "" {
		// kubeadm writes the file only when the node joins.
		complete, defaults = k.read(n, file) && complete, unit.Pos{File: file}
	}
	for _, file := range dropIns(n, k.command.Flag("config-dir").Value) {
		complete = k.read(n, file) && complete
	}
	k.Driver = cmp.Or(k.command.Flag("cgroup-driver"), k.Driver)
	k.Endpoint = cmp.Or(k.command.Flag("container-runtime-endpoint"), k.Endpoint)
	for _, gates := range k.command.Flags("feature-gates") {
		for gate := range strings.SplitSeq(gates.Value, ",") {
			if name, value, _ := strings.Cut(gate, "="); strings.TrimSpace(name) == driverGate {
				k.gate = strings.TrimSpace(value)
			}
		}
	}
	if builtIn := k.command.Flag("container-runtime"); builtIn.Value == "docker" {
		k.Endpoint = unit.Arg{Value: dockershim, Pos: builtIn.Pos}
	}
	if complete {
		k.assumeDefaults(defaults)
	}
	return k
}

func (k *Kubelet) assumeDefaults(pos unit.Pos) {
	if k.assumed = k.Driver.Value == ""; k.assumed {
		k.Driver = unit.Arg{Value: "cgroupfs", Pos: pos}
	}
	if k.Endpoint.Value != "" {
		return
	}
	switch v := k.version(); {
	case v == nil:
	case v.LessThan(withoutDockershim):
		k.Endpoint = unit.Arg{Value: dockershim, Pos: pos}
	case v.AtLeast(withEndpointField):
		k.Endpoint = unit.Arg{Value: defaultEndpoint, Pos: pos}
	}
}

// dropIns lists the files of --config-dir in the order that they apply.
func dropIns(n *lint.Node, dir string) (files []string) {
	if dir == "" {
		return nil
	}
	n.Unreadable(dir, fs.WalkDir(n.FS, host.Relative(dir), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path.Ext(name) == ".conf" {
			files = append(files, "/"+name)
		}
		return err
	}))
	return files
}

var yamlLine = regexp.MustCompile(`(?:line |\bL)(\d+)`)

// read takes in one configuration file, and reports whether it could.
func (k *Kubelet) read(n *lint.Node, file string) bool {
	data, ok := n.Read(file)
	if !ok {
		return false
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		pos := unit.Pos{File: file}
		if lines := yamlLine.FindAllStringSubmatch(err.Error(), -1); lines != nil {
			pos.Line, _ = strconv.Atoi(lines[len(lines)-1][1])
		}
		n.Report(lint.FileMalformed, pos, "not valid YAML, so the kubelet exits at start", "correct the line; YAML is indented with spaces, not tabs")
		return false
	}
	config, err := decode(&document)
	if err != nil {
		n.Report(lint.FileMalformed, unit.Pos{File: file, Line: 1}, "not a KubeletConfiguration, so the kubelet exits at start", "restore the file")
		return false
	}
	set := func(value *unit.Arg, node yaml.Node) {
		if node.Value != "" && node.ShortTag() != "!!null" {
			*value = unit.Arg{Value: node.Value, Pos: unit.Pos{File: file, Line: node.Line}}
		}
	}
	set(&k.Driver, config.Driver)
	set(&k.Endpoint, config.Endpoint)
	k.gate = cmp.Or(config.Gates[driverGate], k.gate)
	return true
}

// decode lets the last of a repeated key win, as the kubelet does after a warning.
func decode(document *yaml.Node) (config configFile, err error) {
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return config, errors.New("not a mapping")
	}
	for pairs := document.Content[0].Content; len(pairs) > 1 && err == nil; pairs = pairs[2:] {
		err = (&yaml.Node{Kind: yaml.MappingNode, Content: pairs[:2]}).Decode(&config)
	}
	return config, err
}

// Installed reports whether the node has a kubelet.service.
func (k *Kubelet) Installed() bool { return k.command.Unit != nil }

func (k *Kubelet) version() *version.Version { return k.command.Version("kubelet") }

// DriverIsStated reports whether a flag or a file gives Driver.
func (k *Kubelet) DriverIsStated() bool { return !k.assumed }

// DriverIsFlag reports whether a flag gives Driver.
func (k *Kubelet) DriverIsFlag() bool { return k.command.Flag("cgroup-driver").Value != "" }

// LostDockershim reports whether the kubelet is told to use a dockershim that it no longer has.
func (k *Kubelet) LostDockershim() bool {
	if k.command.Flag("container-runtime").Value != "docker" && (!k.Uses(dockershim) || k.node.Unit("cri-docker.service") != nil || k.node.Unit("cri-dockerd.service") != nil) {
		return false
	}
	v := k.version()
	return v != nil && v.AtLeast(withoutDockershim)
}

// UsesDocker reports whether the endpoint is dockershim's or cri-dockerd's.
func (k *Kubelet) UsesDocker() bool {
	name := path.Base(k.Endpoint.Value)
	return strings.Contains(name, "dockershim") || strings.Contains(name, "cri-docker")
}

// Uses reports whether the endpoint is the socket at this path.
func (k *Kubelet) Uses(socket string) bool {
	canonical := func(name string) string {
		return strings.Replace(path.Clean("/"+strings.TrimPrefix(name, "unix://")), "/var/run/", "/run/", 1)
	}
	return k.Endpoint.Value != "" && canonical(k.Endpoint.Value) == canonical(socket)
}

// AsksRuntime reports whether the kubelet prefers the cgroup driver that a runtime names through CRI to its own.
func (k *Kubelet) AsksRuntime() (asks, known bool) {
	if on, err := strconv.ParseBool(k.gate); err == nil {
		return on, true
	}
	v := k.version()
	return v != nil && v.AtLeast(asksRuntime), v != nil
}
