package change

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

// RestartPolicy is the value of --restart.
type RestartPolicy string

// The policies. RestartUnstated is RestartSafe, except that it leaves a pending restart pending.
const (
	RestartUnstated RestartPolicy = ""
	RestartSafe     RestartPolicy = "safe"
	RestartForce    RestartPolicy = "force"
	RestartNever    RestartPolicy = "never"
)

// Request is what one run asks for.
type Request struct {
	Intent Intent
	// Parts limits the run; nil covers them all.
	Parts []string
	// Careful refuses to overwrite edits by hand.
	Careful bool
	Restart RestartPolicy
	// Lint finds faults in a tree; a plan that adds an error is blocked.
	Lint func(fs.FS) []lint.Finding
	// Cause is what history says of the revision.
	Cause string
	// Run names the run through the cluster that this is part of, if any.
	Run string
}

// Covers reports whether the run looks at a part.
func (r Request) Covers(part string) bool { return r.Parts == nil || slices.Contains(r.Parts, part) }

// Write takes a target from one state to another.
type Write struct {
	Target string   `json:"target"`
	Before Document `json:"before"`
	After  Document `json:"after"`
}

// Action is a job for systemd.
type Action struct {
	Unit   string   `json:"unit"`
	Job    host.Job `json:"action"`
	Reason string   `json:"reason"`
	// NeedsForce marks a pending restart that only RestartForce performs.
	NeedsForce bool `json:"needsForce,omitempty"`
}

// Plan is a whole change, as data.
type Plan struct {
	// Changes is the net effect of the stages' writes.
	Changes []Write
	Stages  []*Stage
	// Deferred lists the restarts that stay pending.
	Deferred []Action
	Findings []lint.Finding
	// Blocked says why the plan must not be applied.
	Blocked error
	// StopsContainers is true whether or not that blocks the plan.
	StopsContainers bool

	request  Request
	required []Check
	discard  []string
	records  map[string]record
	pending  []Pending
	watched  []string
}

// Empty reports whether the plan leaves the node alone.
func (p *Plan) Empty() bool { return len(p.Stages) == 0 }

// Actions lists the plan's jobs in order.
func (p *Plan) Actions() []Action {
	var all []Action
	for _, stage := range p.Stages {
		all = append(all, stage.Actions...)
	}
	return all
}

// Plan works out a change without making it.
func (e *Engine) Plan(ctx context.Context, request Request, planner Planner) (*Plan, error) {
	plan := &Plan{request: request, records: map[string]record{}}
	draft := &Draft{Now: e.View(ctx), engine: e, request: request, plan: plan, wishes: map[string][]wish{}}
	if !request.Intent.Removed() {
		if err := planner.Want(draft); err != nil {
			return nil, err
		}
	}
	goal, err := draft.settle()
	if err != nil {
		return nil, err
	}
	if plan.pending, err = e.Pending(ctx); err != nil {
		return nil, err
	}
	t := &Transition{Before: draft.Now, After: goal, Policy: request.Restart, engine: e, plan: plan, written: map[string]Document{}}
	if e.Services != nil {
		if err := planner.Order(t); err != nil {
			return nil, err
		}
		if err := t.deferRestarts(ctx); err != nil {
			return nil, err
		}
	}
	t.finishRest()
	if request.Lint != nil && len(plan.Changes) > 0 {
		for _, f := range lint.AddedErrors(request.Lint(t.Before.FS()), request.Lint(goal.FS())) {
			plan.weighFault(f, e.Services != nil)
		}
	}
	return plan, nil
}

// weighFault blocks a plan that adds an error. Going back to a node that had
// one must stay possible, though on a running node only when forced.
func (p *Plan) weighFault(f lint.Finding, running bool) {
	err := fmt.Errorf("the change would break the node: %s: %s (%s)", f.Place(), f.Message, f.Rule)
	switch {
	case !p.request.Careful:
		p.block(err)
	case running && p.request.Restart != RestartForce:
		p.block(fmt.Errorf("%w; give --restart=force to go back all the same", err))
	default:
		f.Severity, f.Message = lint.Warning, "going back brings back a fault: "+f.Message
		p.Findings = append(p.Findings, f)
	}
}

func (p *Plan) block(reason error) { p.Blocked = errors.Join(p.Blocked, reason) }

// Preflight runs the checks that a plan requires before any change, and returns why it cannot be applied.
func (e *Engine) Preflight(ctx context.Context, plan *Plan) error {
	if plan.Blocked != nil || plan.Empty() {
		return plan.Blocked
	}
	for _, check := range plan.required {
		if err := e.bounded(ctx, func(ctx context.Context) error { return check.Verify(ctx, Probe{Node: e.Node}) }); err != nil {
			return err
		}
	}
	return nil
}

func isUnitFile(target string) bool { return strings.HasPrefix(target, host.UnitDir+"/") }
