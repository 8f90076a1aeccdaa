package calicopeer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/config"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/datastore"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/kube"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/node"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/state"
	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/fleet"
	"github.com/nodeprep/nodeprep/pkg/internal/service"
)

const (
	// callTimeout bounds each request and each run of calicoctl, unless --request-timeout does.
	callTimeout = 20 * time.Second

	ctlMemory, ctlCPU = "170M", "100m"
	endpointsFile     = "/etc/etcd-endpoints.env"
)

// grants is all that a node's run asks of the cluster. It can read what the cluster shares, but not change it.
func grants() []fleet.Grant {
	all := []fleet.Grant{
		{Resources: []string{"nodes"}, Access: fleet.WriteOwn},
		{Resources: []string{"configmaps", "secrets"}},
		{Group: "apps", Resources: []string{"daemonsets"}},
		{Group: "authorization.k8s.io", Resources: []string{"subjectaccessreviews"}, Access: fleet.Ask},
	}
	for _, groupVersion := range []string{kube.PublicGroup, kube.InternalGroup} {
		group := path.Dir(groupVersion)
		all = append(all,
			fleet.Grant{Group: group, Resources: []string{"bgppeers", "felixconfigurations"}, Access: fleet.Write},
			fleet.Grant{Group: group, Resources: []string{"bgpconfigurations", "ippools", "clusterinformations"}},
			fleet.Grant{Group: group, Resources: []string{"caliconodestatuses"}, Access: fleet.Ask})
	}
	return all
}

// clusterAccess is the cluster that kubectl's flags select, and where `apply cluster` keeps its state.
type clusterAccess struct {
	loaded bool
	// options has the parts that concern Kubernetes.
	options datastore.Options
	folder  *state.Folder
}

// kubeOptions loads the kubeconfig once. Having none is no fault: Calico may live in etcd.
func (p *plugin) kubeOptions(r *run) (datastore.Options, error) {
	if p.cluster.loaded {
		return p.cluster.options, nil
	}
	given := func(names ...string) bool { return slices.ContainsFunc(names, r.Flags.Changed) }
	o := datastore.Options{Timeout: min(callTimeout, r.Timeout), Context: r.Flags.Lookup("context").Value.String()}
	o.KubeOverridden = r.ThroughClient || given("server", "cluster", "user", "token", "as", "as-group", "as-uid", "client-certificate", "client-key", "certificate-authority", "insecure-skip-tls-verify")
	o.KubeChosen = o.KubeOverridden || given("kubeconfig", "context")
	loader := r.Kube()
	raw, err := loader.RawConfig()
	if err != nil {
		return o, fmt.Errorf("read the kubeconfig: %w", err)
	}
	if given("request-timeout") {
		limit, err := clientcmd.ParseTimeout(r.Flags.Lookup("request-timeout").Value.String())
		if err != nil {
			return o, fmt.Errorf("--request-timeout: %w", err)
		}
		o.Timeout = cmp.Or(limit, o.Timeout)
	}
	// With no kubeconfig at all, client-go would try localhost:8080.
	if raw.CurrentContext != "" || o.KubeChosen || os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		rest, err := loader.ClientConfig()
		if err == nil {
			o.Kube, err = kube.New(rest, o.Timeout)
		}
		if err != nil {
			return o, fmt.Errorf("use the kubeconfig: %w", err)
		}
		o.Kubeconfig = cmp.Or(loader.ConfigAccess().GetExplicitFile(), strings.Join(loader.ConfigAccess().GetLoadingPrecedence(), string(filepath.ListSeparator)))
		if o.Kubeconfig != "" && !strings.ContainsRune(o.Kubeconfig, filepath.ListSeparator) {
			o.Kubeconfig, _ = filepath.Abs(o.Kubeconfig) // it was just read
		}
	}
	p.cluster.loaded, p.cluster.options = true, o
	return o, nil
}

// archive keeps the cluster's state in the cluster if Calico's data is there, and otherwise with the caller.
func (p *plugin) archive(ctx context.Context, r *run) (change.Archive, error) {
	if !r.Node.Live() {
		return state.Nowhere{}, nil
	}
	o, err := p.kubeOptions(r)
	if err != nil {
		return nil, err
	}
	if o.Kube != nil && !r.Flags.Changed(config.EndpointsFlag) {
		group, err := o.Kube.CalicoGroup(ctx)
		if group != "" {
			return &state.Cluster{Client: o.Kube}, nil
		} else if err != nil && (o.KubeChosen || datastore.EtcdFromEnv() == "") {
			return nil, err
		}
	}
	p.cluster.folder, err = state.UserFolder()
	return p.cluster.folder, err
}

// calico is the datastore, as it was when the run connected. It is the engine's store of remote objects.
type calico struct {
	*datastore.Store
	snapshot *model.Snapshot
	install  kube.Install
	// agentAccess is the same datastore as calico-node's variables.
	agentAccess map[string]string
	// beforeWrite runs before each write.
	beforeWrite func(context.Context) error
}

func (p *plugin) remote(ctx context.Context, r *run) (change.Store, error) {
	if err := p.connect(ctx, r); err != nil {
		return nil, err
	}
	return p.calico, nil
}

// connect finds the datastore and reads it.
func (p *plugin) connect(ctx context.Context, r *run) error {
	o, err := p.kubeOptions(r)
	if err != nil {
		return err
	}
	access, nodeImage := r.Settings.Access, r.Settings.NodeImage
	if stored := r.Stored.Access; (r.Verb == "remove" || r.Verb == "rollback") && (!stored.Empty() || r.Stored.NodeImage != "") {
		access, nodeImage = stored, r.Stored.NodeImage // what is undone is where it was done
	}
	o.Calicoctl = string(cmp.Or(p.access.Calicoctl, access.Calicoctl))
	if p.access.EtcdEndpoints != nil {
		access.EtcdEndpoints = p.access.EtcdEndpoints
	}
	for _, endpoint := range access.EtcdEndpoints {
		o.Endpoints = append(o.Endpoints, string(endpoint))
	}
	if o.Container, err = ctlContainer(cmp.Or(p.access.CalicoctlImage, access.CalicoctlImage), nodeImage); err != nil {
		return err
	}
	o.AllowMismatch, o.ConfigFile = p.allowMismatch, datastore.ConfigFile
	o.NodeEtcd = func() (map[string]string, error) { return nodeEtcd(r) }
	c := &calico{beforeWrite: func(context.Context) error { return nil }}
	if c.Store, err = datastore.Open(ctx, o); err != nil {
		return err
	}
	fmt.Fprintf(r.Stderr, "using %s\n", c.Info)
	if folder := p.cluster.folder; folder != nil {
		if !r.Stored.Cluster.Empty() {
			if err := folder.Check(ctx, c.Info.Address); err != nil {
				return err
			}
		}
		c.beforeWrite = func(ctx context.Context) error { return folder.Bind(ctx, c.Info.Address) }
	}
	if c.agentAccess = c.AgentEnv(); c.Info.Datastore == datastore.Kubernetes && !strings.ContainsRune(o.Kubeconfig, filepath.ListSeparator) {
		c.agentAccess = map[string]string{"KUBECONFIG": o.Kubeconfig}
	}
	p.calico = c
	return c.read(ctx)
}

func (c *calico) read(ctx context.Context) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		c.snapshot, err = c.Snapshot(ctx)
		return err
	})
	if c.Kube != nil {
		reads.Go(func() (err error) {
			c.install, err = c.Kube.Install(ctx, c.Group)
			return err
		})
	}
	return reads.Wait()
}

// ctlContainer returns the calicoctl image that was chosen or, failing that, the one released with calico-node's.
func ctlContainer(chosen, nodeImage config.Image) (*datastore.Container, error) {
	image := string(chosen)
	if before, tag, found := strings.Cut(string(nodeImage), "calico/node:"); found && image == "" {
		tag, _, _ = strings.Cut(tag, "@")
		image = before + "calico/ctl:" + tag
	}
	if image == "" {
		return nil, nil
	}
	docker, err := exec.LookPath("docker")
	if err != nil && chosen == "" {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("--calicoctl-image needs the docker client: %w", err)
	}
	limits, err := service.ParseLimits(ctlMemory, ctlCPU)
	flags := []string{fmt.Sprintf("--memory=%d", limits.Memory), fmt.Sprintf("--cpu-shares=%d", limits.CPUShares)}
	return &datastore.Container{Docker: docker, Image: image, Limits: flags, Chosen: chosen != ""}, err
}

// nodeEtcd returns this machine's way to etcd: through the local proxy, or else calico-node's.
func nodeEtcd(r *run) (map[string]string, error) {
	env, _ := node.ReadEnvFile(r.Node.Files, endpointsFile)
	endpoints := env["ETCD_ENDPOINT"].Value
	if endpoints == "" {
		n, err := node.Read(r.Node.Files, node.Hints{})
		if err != nil || n.Agent == nil {
			return nil, err
		}
		env, endpoints = n.Agent.Env, n.Agent.Env["ETCD_ENDPOINTS"].Value
		if authority := env["ETCD_AUTHORITY"].Value; endpoints == "" && authority != "" {
			endpoints = cmp.Or(env["ETCD_SCHEME"].Value, "http") + "://" + authority
		}
	}
	access := map[string]string{"ETCD_ENDPOINTS": endpoints}
	for _, name := range datastore.TLSVariables() {
		if file := env[name].Value; file != "" {
			access[name] = file
		}
	}
	return access, nil
}

// Read implements change.Store.
func (c *calico) Read(_ context.Context, target string) (change.Document, error) {
	ref, err := model.ParseRef(target)
	if document := c.snapshot.Document(ref); err == nil && document != nil {
		return change.Document{}.WithData(string(document)), nil
	}
	return change.Document{}, err
}

// Write implements change.Store.
func (c *calico) Write(ctx context.Context, target string, before, after change.Document) error {
	ref, err := model.ParseRef(target)
	if err == nil {
		err = c.beforeWrite(ctx)
	}
	if err != nil {
		return err
	}
	data := func(doc change.Document) []byte {
		if !doc.Exists {
			return nil
		}
		return []byte(doc.Data)
	}
	if err = c.Store.Write(ctx, ref, data(before), data(after)); errors.Is(err, datastore.ErrConflict) {
		return fmt.Errorf("%s: %w", target, change.ErrConflict)
	}
	return err
}
