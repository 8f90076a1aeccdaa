package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/fleet"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/secret"
)

// nodeTask is a client's run as one node performs it: a local run with its input and output elsewhere.
type nodeTask struct {
	fleet.Task
	kube  clientcmd.ClientConfig
	reply fleet.Reply
}

func (a *app[S]) nodeCommand() *cobra.Command {
	return &cobra.Command{
		Use: fleet.NodeCommand, Hidden: true, DisableFlagParsing: true,
		Run: func(cmd *cobra.Command, args []string) {
			if err := fleet.OnNode(cmd.Context(), "kubectl-"+a.Name, args, a.streams.In, a.streams.Out, a.performTask); err != nil {
				a.finish(Result{}, err)
			}
		},
	}
}

// performTask also writes each step and the outcome to the journal, where they outlive the client.
func (a *app[S]) performTask(ctx context.Context, task fleet.Task, client fleet.Client) fleet.Reply {
	steps := io.MultiWriter(a.streams.Err, stepWriter(client.Progress))
	local := &app[S]{
		Plugin: a.Plugin, args: task.Args, task: &nodeTask{Task: task, kube: client.Kube},
		streams: Streams{In: bytes.NewReader(nil), Out: io.Discard, Err: steps},
	}
	local.execute(ctx)
	reply := local.task.reply
	fmt.Fprintf(a.streams.Err, "exit code %d: %s\n", reply.Code, reply.Summary)
	return reply
}

type stepWriter func(step string)

func (step stepWriter) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "target: ") { // the client has named it
			step(strings.TrimSpace(line))
		}
	}
	return len(text), nil
}

// keep takes the place of printing a result.
func (t *nodeTask) keep(r report, result Result, code int) {
	t.reply.Code, t.reply.Changed, t.reply.Summary = code, r.Changed, cmp.Or(r.Error, result.closing)
	if result.plan != nil {
		t.reply.Disruptive, t.reply.Summary = isDisruptive(result.plan), cmp.Or(r.Error, summary(r, result))
	}
	if status, ok := result.Fields.(statusFields); ok {
		t.reply.Summary = statusSummary(status, result.Attention)
	}
	if result.Text != nil {
		var text strings.Builder
		result.Text(&text)
		t.reply.Text = text.String()
	}
	var err error
	if t.reply.Report, err = joinJSON(r, result.Fields, result.moreFields); err != nil {
		r.Error = secret.Mask("encode the result: " + err.Error())
		t.reply.Report, _ = joinJSON(r)
		t.reply.Code = max(code, exitAttention)
	}
}

func statusSummary(status statusFields, attention bool) string {
	parts := []string{"Unhealthy"}
	if status.Healthy {
		parts[0] = "Healthy"
	}
	if len(status.Drift) > 0 {
		parts = append(parts, "drift")
	}
	if n := len(status.PendingRestarts); n > 0 {
		parts = append(parts, count(n, "restart")+" pending")
	}
	if attention && status.Healthy && len(parts) == 1 {
		parts = append(parts, "with warnings")
	}
	return fmt.Sprintf("%s; revision %d.", strings.Join(parts, ", "), status.Revision)
}

// isDisruptive reports whether a plan stops containers, or what they depend on.
func isDisruptive(plan *change.Plan) bool {
	return plan.StopsContainers || slices.ContainsFunc(plan.Actions(), func(a change.Action) bool {
		return (a.Job == host.Restart || a.Job == host.Stop) &&
			slices.Contains([]string{"containerd.service", "docker.service", "cri-docker.service", "kubelet.service"}, a.Unit)
	})
}

func (a *app[S]) kubeconfig() clientcmd.ClientConfig {
	if a.task != nil {
		return a.task.kube
	}
	return a.kube.loader()
}

func (a *app[S]) runID() string {
	if a.task != nil {
		return a.task.Run
	}
	return ""
}

// rollbackRun takes this node back to before a client's run, unless it has been changed again since.
func (in *invocation[S]) rollbackRun(ctx context.Context) (Result, error) {
	run := in.nodes.undo
	var nothingToDo string
	result, err := in.change(ctx, func() error {
		history, current := in.engine.History(), in.engine.Current()
		i := slices.IndexFunc(history, func(r change.Revision) bool { return r.Run == run })
		if i < 0 {
			in.task.reply.Unconcerned, nothingToDo = true, "Not changed by that run."
			return errNothingToDo
		}
		made := history[i]
		in.names = []string{strconv.Itoa(made.Number - 1)}
		if err := in.wantRevision(); err != nil {
			return err
		}
		switch {
		case current.Number == made.Number:
			return nil
		case current.Intent == in.run.Request.Intent:
			nothingToDo = "Rolled back already."
			return errNothingToDo
		case current.Intent == made.Intent: // later runs were undone, or only mended drift
			return nil
		}
		return fmt.Errorf("the node has changed again since that run (revision %d: %s): roll back the later runs first, or run `kubectl %s rollback %d` on the node to undo them all",
			current.Number, current.Cause, in.Name, made.Number-1)
	})
	if nothingToDo != "" {
		return Result{closing: nothingToDo}, nil
	}
	return result, err
}

var errNothingToDo = errors.New("nothing to do")
