package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
)

// maxAnswer is the kubelet's limit for a message from the runtime.
const maxAnswer = 16 << 20

var errNoCRI = errors.New("containerd runs without its CRI plugin")

// served is what the CRI plugin runs on, by the names that messages use.
type served map[string]string

const (
	servedDriver = "cgroup driver"
	servedRoot   = "data root"
	servedImage  = "sandbox image"
	servedHosts  = "config_path"
)

// served returns what the plugin reports once it has loaded this configuration.
func (c *Config) served() served {
	s := served{servedRoot: c.DataRoot(), servedHosts: c.get(configPath).text()}
	if h := c.handlers()[0]; h.hasDriver() {
		s[servedDriver] = c.driver(h).Value
	}
	if image := c.get(sandboxImage).text(); image != "" {
		s[servedImage] = image
	}
	return s
}

// lacks lists the wanted settings that are reported otherwise. containerd 2 reports none of its image settings.
func (s served) lacks(want served) (names []string) {
	for name, value := range want {
		if got, reported := s[name]; reported && got != value {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// running is the CRI plugin's account of itself.
type running struct {
	version string
	served  served
	// pods names the ready sandboxes by their IDs.
	pods map[string]string
}

func askCRI(ctx context.Context, socket string) (*running, error) {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client := cri.NewRuntimeServiceClient(conn)
	version, err := client.Version(ctx, &cri.VersionRequest{})
	if err != nil {
		return nil, criError(socket, err)
	}
	state, err := client.Status(ctx, &cri.StatusRequest{Verbose: true})
	if err != nil {
		return nil, criError(socket, err)
	}
	for _, condition := range state.GetStatus().GetConditions() {
		if condition.Type == cri.RuntimeReady && !condition.Status {
			return nil, fmt.Errorf("containerd's CRI plugin is not ready: %s", cmp.Or(condition.Message, condition.Reason))
		}
	}
	if _, err := cri.NewImageServiceClient(conn).ImageFsInfo(ctx, &cri.ImageFsInfoRequest{}); err != nil {
		return nil, criError(socket, err)
	}
	ready := &cri.PodSandboxFilter{State: &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_READY}}
	sandboxes, err := client.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: ready})
	if err != nil {
		return nil, criError(socket, err)
	}
	r := &running{version: version.RuntimeVersion, pods: map[string]string{}}
	for _, sandbox := range sandboxes.Items {
		r.pods[sandbox.Id] = "pod " + sandbox.GetMetadata().GetNamespace() + "/" + sandbox.GetMetadata().GetName()
	}
	r.served, err = parseServed(state.Info["config"])
	return r, err
}

func criError(socket string, err error) error {
	if status.Code(err) == codes.Unimplemented {
		return errNoCRI
	}
	return fmt.Errorf("CRI does not answer at %s: %s", socket, status.Convert(err).Message())
}

func parseServed(text string) (served, error) {
	var config struct {
		ContainerdRootDir string
		SystemdCgroup     bool
		SandboxImage      *string
		Registry          struct{ ConfigPath *string }
		Containerd        struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct {
				Options struct{ SystemdCgroup any }
			}
		}
	}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return nil, fmt.Errorf("read the CRI plugin's account of its configuration: %w", err)
	}
	s := served{servedRoot: path.Clean(config.ContainerdRootDir), servedDriver: cgroupfs}
	if config.SystemdCgroup || config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName].Options.SystemdCgroup == true {
		s[servedDriver] = systemd
	}
	if config.SandboxImage != nil {
		s[servedImage] = *config.SandboxImage
	}
	if config.Registry.ConfigPath != nil {
		s[servedHosts] = *config.Registry.ConfigPath
	}
	return s, nil
}

// criCheck verifies that the plugin serves: containerd starts happily without it.
type criCheck struct {
	Socket string `json:"socket"`
	Want   served `json:"want,omitempty"`
}

func (criCheck) Kind() string { return "containerd-cri" }

func (criCheck) String() string { return "containerd serves CRI on its settings" }

func (c criCheck) Verify(ctx context.Context, probe change.Probe) error {
	if err := (change.UnitActive{Unit: Unit}).Verify(ctx, probe); err != nil {
		return err
	}
	r, err := askCRI(ctx, c.Socket)
	if errors.Is(err, errNoCRI) {
		return change.Fatal(explain(ctx, probe))
	} else if err != nil {
		return err
	}
	if names := r.served.lacks(c.Want); names != nil {
		return change.Fatal(fmt.Errorf("its %s is %q instead of %q", names[0], r.served[names[0]], c.Want[names[0]]))
	}
	return nil
}

// explain adds why the plugin did not load, which containerd logs as a mere warning.
func explain(ctx context.Context, probe change.Probe) error {
	const journalDelay = 2 * time.Second
	patience, cancel := context.WithTimeout(ctx, journalDelay)
	defer cancel()
	err := errNoCRI
	_ = change.Poll(patience, func() error {
		for _, line := range probe.Node.Systemd.Logs(ctx, Unit, probe.Since) {
			if _, why, ok := strings.Cut(line, `msg="failed to load plugin`); ok && strings.Contains(why, ".cri") {
				err = fmt.Errorf("%w:\n    %s", errNoCRI, line)
				return nil
			}
		}
		return errNoCRI
	})
	return err
}

// proxyCheck verifies containerd's environment. It holds passwords, so it is never an undo check.
type proxyCheck map[string]string

func (proxyCheck) Kind() string { return "containerd-proxy" }

func (proxyCheck) String() string { return "containerd has its proxy settings" }

func (c proxyCheck) Verify(ctx context.Context, probe change.Probe) error {
	pid, err := probe.Node.Systemd.MainPID(ctx, Unit)
	if err != nil {
		return err
	}
	if name := c.lackedBy(host.Process(pid).Environ()); name != "" {
		return change.Fatal(fmt.Errorf("its %s has another value; look for it in `systemctl cat %s`", name, Unit))
	}
	return nil
}

func (c proxyCheck) lackedBy(environ []string) string {
	for _, name := range proxyVariables {
		if c[name] != "" && !slices.Contains(environ, name+"="+c[name]) {
			return name
		}
	}
	return ""
}
