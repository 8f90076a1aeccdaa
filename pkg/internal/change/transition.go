package change

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

// Transition is where a planner lays out the way from one state to another.
// Undo walks that way backwards, so every state on it must be safe to return
// to. Writes that no stage makes go into a last one.
type Transition struct {
	Before, After View
	Policy        RestartPolicy

	engine  *Engine
	plan    *Plan
	written map[string]Document
	// weighed names the units whose pending restart the planner has looked at.
	weighed []string
	// spared names the units that only --restart=force restarts.
	spared []string
}

// Stage is one step of a plan. It runs its stops, its writes, a daemon-reload
// if a unit changed, its other actions and then its checks. Its undo does the
// same with each write reversed, starts and stops swapped, and the undo checks.
type Stage struct {
	Reason       string   `json:"reason"`
	Writes       []Write  `json:"writes,omitempty"`
	DaemonReload bool     `json:"daemonReload,omitempty"`
	Actions      []Action `json:"actions,omitempty"`
	UndoChecks   checks   `json:"undoChecks,omitempty"`
	UndoDiscards []string `json:"undoDiscards,omitempty"`

	checks []Check
	t      *Transition
}

// Stage appends a stage. Only the latest stage may be given writes.
func (t *Transition) Stage(reason string) *Stage {
	stage := &Stage{Reason: reason, t: t}
	t.plan.Stages = append(t.plan.Stages, stage)
	return stage
}

// Write gives a target a passing state.
func (s *Stage) Write(target string, doc Document) *Stage {
	before, written := s.t.written[target]
	if !written {
		before, _ = s.t.Before.Read(target) // the write itself reports a target that cannot be read
	}
	if before != doc {
		s.t.written[target] = doc
		s.Writes = append(s.Writes, Write{target, before, doc})
		s.DaemonReload = s.DaemonReload || isUnitFile(target)
	}
	return s
}

// Finish gives targets their final state.
func (s *Stage) Finish(targets ...string) *Stage {
	for _, target := range targets {
		doc, _ := s.t.After.Read(target)
		s.Write(target, doc)
	}
	return s
}

// Do adds a job. A unit that is not running takes host.Start, so that undo stops it again.
func (s *Stage) Do(job host.Job, unit, reason string) *Stage {
	s.Actions = append(s.Actions, Action{Unit: unit, Job: job, Reason: reason})
	return s
}

// Verify adds what must come true after the stage.
func (s *Stage) Verify(checks ...Check) *Stage {
	s.checks = append(s.checks, checks...)
	return s
}

// VerifyUndo adds what must come true after the stage is undone.
func (s *Stage) VerifyUndo(checks ...Check) *Stage {
	s.UndoChecks = append(s.UndoChecks, checks...)
	return s
}

// Require adds checks that must pass, at the first try, before anything changes.
func (t *Transition) Require(checks ...Check) { t.plan.required = append(t.plan.required, checks...) }

// Note adds a notice to the result.
func (t *Transition) Note(finding lint.Finding) { t.plan.Findings = append(t.plan.Findings, finding) }

// Block keeps the plan from being applied; `diff` still shows it.
func (t *Transition) Block(reason error) { t.plan.block(reason) }

// Disrupts declares that the plan stops containers, which takes --restart=force.
func (t *Transition) Disrupts(why string, containers []string) {
	if len(containers) == 0 {
		return
	}
	t.plan.StopsContainers = true
	message := fmt.Sprintf("%s, which would stop %s", why, strings.Join(containers, ", "))
	if t.Policy == RestartForce {
		t.Note(lint.Finding{Rule: "stops-containers", Severity: lint.Warning, Message: message})
		return
	}
	t.Block(fmt.Errorf("%s: drain the node first, or give --restart=force to go ahead, or --restart=never to write the files only", message))
}

// Covers reports whether the run looks at a part.
func (t *Transition) Covers(part string) bool { return t.plan.request.Covers(part) }

// Parts lists the covered parts that hold a claim before or after the change.
func (t *Transition) Parts() []string {
	var parts []string
	t.eachClaim(func(_ string, c claim) { parts = append(parts, c.Part) })
	slices.Sort(parts)
	return slices.Compact(parts)
}

// Targets lists what a part claims before or after the change.
func (t *Transition) Targets(part string) []string {
	var targets []string
	t.eachClaim(func(target string, c claim) {
		if c.Part == part {
			targets = append(targets, target)
		}
	})
	slices.Sort(targets)
	return slices.Compact(targets)
}

func (t *Transition) eachClaim(visit func(target string, c claim)) {
	for target, next := range t.plan.records {
		for _, c := range slices.Concat(t.engine.state.Ledger[target].Claims, next.Claims) {
			if c.Owner == t.engine.Owner && t.Covers(c.Part) {
				visit(target, c)
			}
		}
	}
}

// Loaded shows the node as a unit saw it when it started: Before, unless a
// restart is pending. A planner that calls it answers for that restart, which
// is dropped unless the planner schedules one.
func (t *Transition) Loaded(unit string) View {
	t.weighed = append(t.weighed, unit)
	pending, _ := t.pending(unit)
	return t.Before.With(pending.Loaded)
}

// Rewind puts back the files that a unit is running on, so that a pending
// restart that fails has somewhere to return to. Call it before the stage that restarts.
func (t *Transition) Rewind(unit string) {
	if pending, ok := t.pending(unit); ok && !t.Defers(unit) {
		stage := t.Stage("keep a way back to what " + unit + " is running on")
		for _, target := range slices.Sorted(maps.Keys(pending.Loaded)) {
			stage.Write(target, pending.Loaded[target])
		}
	}
}

// Spare leaves a restart of the unit pending unless the policy is RestartForce.
// Call it before Rewind.
func (t *Transition) Spare(unit string) { t.spared = append(t.spared, unit) }

// Defers reports whether a start or restart of the unit would be left pending.
// Such a stage keeps its writes and loses its checks.
func (t *Transition) Defers(unit string) bool {
	if slices.Contains(t.spared, unit) {
		return t.Policy != RestartForce
	}
	_, pending := t.pending(unit)
	return t.Policy == RestartNever || pending && t.Policy == RestartUnstated
}

func (t *Transition) pending(unit string) (Pending, bool) {
	if i := slices.IndexFunc(t.plan.pending, func(p Pending) bool { return p.Unit == unit }); i >= 0 {
		return t.plan.pending[i], true
	}
	return Pending{}, false
}

// deferRestarts takes out the jobs that the policy forbids, and works out what stays pending.
func (t *Transition) deferRestarts(ctx context.Context) error {
	settled := slices.Clone(t.weighed)
	var deferred []Pending
	for _, stage := range t.plan.Stages {
		var allowed []Action
		for _, action := range stage.Actions {
			if action.Job == host.Stop && t.Policy == RestartNever {
				t.Block(fmt.Errorf("%s has to stop, which --restart=never forbids: stop it first, or leave the flag out", action.Unit))
			}
			if action.Job != host.Reload {
				settled = append(settled, action.Unit)
			}
			if action.Job == host.Reload || action.Job == host.Stop || !t.Defers(action.Unit) {
				allowed = append(allowed, action)
				continue
			}
			action.NeedsForce = slices.Contains(t.spared, action.Unit)
			pending, err := t.postpone(ctx, action, stage.Writes)
			if err != nil {
				return err
			}
			deferred = append(deferred, pending)
			t.plan.Deferred = append(t.plan.Deferred, action)
			stage.checks, stage.UndoChecks = nil, nil
		}
		stage.Actions = allowed
	}
	t.plan.pending = append(slices.DeleteFunc(t.plan.pending, func(p Pending) bool { return slices.Contains(settled, p.Unit) }), deferred...)
	return nil
}

func (t *Transition) postpone(ctx context.Context, action Action, writes []Write) (Pending, error) {
	state, err := t.engine.Services.State(ctx, action.Unit)
	if err != nil {
		return Pending{}, err
	}
	loaded := map[string]Document{}
	for _, w := range writes {
		loaded[w.Target] = w.Before
	}
	earlier, _ := t.pending(action.Unit)
	maps.Copy(loaded, earlier.Loaded)
	return Pending{Owner: t.engine.Owner, Unit: action.Unit, Reason: action.Reason, NeedsForce: action.NeedsForce, Invocation: state.Invocation, Loaded: loaded}, nil
}

// finishRest writes whatever is not yet in its final state, and drops the stages with nothing to do.
func (t *Transition) finishRest() {
	last := t.Stage("")
	for _, w := range t.plan.Changes {
		last.Finish(w.Target)
	}
	last.Finish(slices.Sorted(maps.Keys(t.written))...)
	t.plan.Stages = slices.DeleteFunc(t.plan.Stages, func(s *Stage) bool { return len(s.Writes)+len(s.Actions)+len(s.checks) == 0 })
	if !slices.ContainsFunc(t.plan.Stages, func(s *Stage) bool { return len(s.Writes)+len(s.Actions) > 0 }) {
		t.plan.Stages = nil
	}
}
