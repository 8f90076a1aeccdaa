package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/nodeprep/nodeprep/pkg/internal/fleet"
	"github.com/nodeprep/nodeprep/pkg/internal/inventory"
	"github.com/nodeprep/nodeprep/pkg/internal/secret"
)

// fleetRun is a verb being run on nodes through the cluster.
type fleetRun[S any] struct {
	*invocation[S]
	*fleet.Fleet
	display *display
	// common is what each node's task starts from.
	common fleet.Task
	tasks  map[string]fleet.Task
	// route are the flags that another command needs to reach the same nodes, spelt for a shell.
	route []string
}

// runOnNodes takes the place of a verb's own run, and of finish.
func (in *invocation[S]) runOnNodes(cmd *cobra.Command) {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // client-go logs each stream that a restart cuts
	run := &fleetRun[S]{invocation: in, display: newDisplay(in.streams.Err)}
	results, err := run.perform(cmd)
	run.display.close()
	run.report(results, err)
}

func (r *fleetRun[S]) changes() bool { return r.verb.changes() && r.writes() }

func (v verb[S]) changes() bool {
	return slices.Contains([]string{"diff", "apply", "rollback", "remove"}, v.name)
}

func (r *fleetRun[S]) perform(cmd *cobra.Command) ([]fleet.Result, error) {
	ctx := cmd.Context()
	choice, err := r.choice()
	if err != nil {
		return nil, err
	}
	if err := r.readInput(ctx, cmd); err != nil {
		return nil, err
	}
	if r.Fleet, err = r.newFleet(); err != nil {
		return nil, err
	}
	r.Progress = r.display.step
	nodes, err := r.Choose(ctx, choice)
	if err != nil {
		return nil, err
	}
	if err := r.prepareTasks(nodes); err != nil {
		return nil, err
	}
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	r.display.line(fmt.Sprintf("target: %s of the cluster at %s: %s", count(len(nodes), "node"), r.Server(), fleet.SomeOf(names)))
	defer r.End()
	if err := r.Begin(ctx, nodes, r.changes()); err != nil {
		return nil, err
	}
	if r.verb.name == "rollback" {
		return r.rollBack(ctx, nodes)
	}
	return r.visit(ctx, nodes), nil
}

func (in *invocation[S]) newFleet() (*fleet.Fleet, error) {
	loader := in.kube.loader()
	if raw, err := loader.RawConfig(); err == nil && len(raw.Clusters) == 0 && !in.kubeFlags.Changed("server") && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil, errors.New("a choice of nodes needs a kubeconfig, and there is none: give --kubeconfig, or set " + clientcmd.RecommendedConfigPathEnvVar)
	}
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	config.UserAgent = "kubectl-" + in.Name + "/" + currentVersion().GitVersion
	options := in.nodes.Options
	options.Timeout, options.Grants, options.Holder = in.timeout, in.Grants, in.holder()
	if options.Namespace, _, err = loader.Namespace(); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if options.Binaries, err = fleet.FindBinaries("kubectl-"+in.Name, self, in.nodes.binaries); err != nil {
		return nil, err
	}
	return fleet.New(config, options)
}

func (in *invocation[S]) holder() string {
	who := "someone"
	if u, err := user.Current(); err == nil {
		who = u.Username
	}
	machine, _ := os.Hostname()
	return fmt.Sprintf("kubectl %s %s by %s on %s", in.Name, in.verb.name, who, machine)
}

func (r *fleetRun[S]) readInput(ctx context.Context, cmd *cobra.Command) (err error) {
	if r.common.Args, r.route, err = r.splitArgs(cmd); err != nil {
		return err
	}
	if err := r.loadInventory(ctx); err != nil {
		return err
	}
	if r.common.File, err = r.readFile(ctx); err != nil || !r.verb.options {
		return err
	}
	if bytes.Contains(r.common.File, []byte(secret.Hidden)) {
		return nil // only a node knows what its masked secrets stand for
	}
	// What every node would refuse is refused here, before any is touched.
	r.run = &Run[S]{Settings: new(S), Stored: new(S)}
	return r.wantGiven(r.common.File)
}

// prepareTasks looks each node up in the inventory, if there is one.
func (r *fleetRun[S]) prepareTasks(nodes []fleet.Node) (err error) {
	r.tasks = map[string]fleet.Task{}
	for _, node := range nodes {
		if task := r.common; node.Skip == "" {
			task.File, task.Findings, err = r.nodeSettings(inventory.Machine{Name: node.Name, Addresses: node.Addresses}, task.File)
			if err != nil {
				return err
			}
			r.tasks[node.Name] = task
		}
	}
	return nil
}

func (r *fleetRun[S]) taskFor(node fleet.Node) fleet.Task { return r.tasks[node.Name] }

func (r *fleetRun[S]) previewFor(node fleet.Node) fleet.Task {
	task := r.taskFor(node)
	end := slices.Index(task.Args, "--")
	if end < 0 {
		end = len(task.Args)
	}
	task.Args = slices.Concat(task.Args[:end], []string{"--dry-run"}, task.Args[end:])
	return task
}

// undoFor forces nothing that the change itself did not.
func (r *fleetRun[S]) undoFor(fleet.Node) fleet.Task {
	args := []string{"rollback", "--" + runFlag + "=" + r.ID, "--timeout=" + r.timeout.String()}
	if r.restart != "" {
		args = append(args, "--restart="+string(r.restart))
	}
	return fleet.Task{Args: args}
}

func (r *fleetRun[S]) visit(ctx context.Context, nodes []fleet.Node) []fleet.Result {
	if !r.changes() {
		return r.read(ctx, nodes, r.taskFor)
	}
	r.display.line("run: " + r.ID)
	r.watch(len(nodes), true)
	abandon, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	r.Abandon = abandon
	go func() {
		select {
		case <-over:
			return
		case <-ctx.Done():
		}
		again := make(chan os.Signal, 1)
		signal.Notify(again, os.Interrupt)
		defer signal.Stop(again)
		r.display.line("interrupted: starting no more nodes, and waiting for those under way; Ctrl-C again leaves them to finish unwatched")
		select {
		case <-over:
		case <-again:
			close(abandon)
		}
	}()
	return r.Roll(ctx, nodes, fleet.Change{Make: r.taskFor, Preview: r.previewFor, Undo: r.undoFor})
}

func (r *fleetRun[S]) read(ctx context.Context, nodes []fleet.Node, task func(fleet.Node) fleet.Task) []fleet.Result {
	r.watch(len(nodes), false)
	return r.Read(ctx, nodes, task)
}

func (r *fleetRun[S]) watch(nodes int, logged bool) {
	r.display.begin(nodes, logged)
	r.Finished = func(result fleet.Result) { r.display.finished(result.Node, rowOf(result).Outcome) }
}

// rollBack asks every node first, and then takes its turn only on those that the run changed.
func (r *fleetRun[S]) rollBack(ctx context.Context, nodes []fleet.Node) ([]fleet.Result, error) {
	results := r.read(ctx, nodes, r.previewFor)
	var concerned []fleet.Node
	var places []int
	for i, result := range results {
		if result.Skipped == "" && (result.Reply == nil || !result.Reply.Unconcerned) {
			concerned, places = append(concerned, nodes[i]), append(places, i)
		}
	}
	if len(concerned) == 0 {
		return nil, fmt.Errorf("no chosen node has a change by kubectl %s in run %q; `kubectl %[1]s history --all-nodes` lists the runs", r.Name, r.nodes.undo)
	}
	if r.changes() {
		for i, result := range r.visit(ctx, concerned) {
			results[places[i]] = result
		}
	}
	return results, nil
}
