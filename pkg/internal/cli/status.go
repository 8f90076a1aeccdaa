package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/internal/secret"
)

type statusFields struct {
	Healthy         bool            `json:"healthy"`
	Revision        int             `json:"revision"`
	Health          []Health        `json:"health"`
	PendingRestarts []change.Action `json:"pendingRestarts"`
	Drift           []string        `json:"drift"`
}

func (in *invocation[S]) status(ctx context.Context) (Result, error) {
	if err := in.openState(ctx, false); err != nil {
		return Result{}, err
	}
	if err := in.connect(ctx); err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, in.timeout)
	defer cancel()
	var own Status
	var err error
	if in.Status != nil && in.run.Node.Live() {
		if own, err = in.Status(ctx, in.run); err != nil {
			return Result{}, err
		}
	}
	fields := statusFields{Revision: in.engine.Current().Number, Health: []Health{}, Drift: []string{}}
	for _, h := range own.Health {
		fields.Health = append(fields.Health, Health{h.Name, h.Healthy, secret.Mask(h.Detail)})
	}
	if fields.PendingRestarts, err = in.pendingRestarts(ctx); err != nil {
		return Result{}, err
	}
	result := Result{Findings: slices.Concat(in.unfinished(), own.Findings, pendingFindings(in.Name, fields.PendingRestarts))}
	managed := !in.run.Request.Intent.Removed()
	if managed {
		result.Findings = append(result.Findings, in.drift(ctx, &fields)...)
	}
	result.Findings = append(result.Findings, in.faults()...)
	fields.Healthy = !own.Attention && !slices.ContainsFunc(fields.Health, func(h Health) bool { return !h.Healthy })
	result.Attention = !fields.Healthy || len(fields.PendingRestarts) > 0 ||
		slices.ContainsFunc(result.Findings, func(f lint.Finding) bool { return f.Severity != lint.Info })
	result.Fields, result.moreFields = fields, own.Fields
	result.Text = func(w io.Writer) {
		printHealth(w, fields.Health)
		if own.Text != nil {
			own.Text(w)
		}
		switch {
		case !managed:
			fmt.Fprintf(w, "kubectl %s manages nothing here.\n", in.Name)
		case len(fields.Drift) == 0 && !result.Attention:
			fmt.Fprintf(w, "Revision %d, with no drift and no pending restart.\n", fields.Revision)
		default:
			fmt.Fprintf(w, "Revision %d.\n", fields.Revision)
		}
	}
	return result, nil
}

// faults points to `check`: a service can run well on files that would stop its next start.
func (in *invocation[S]) faults() []lint.Finding {
	errs := lint.AddedErrors(nil, in.lint(in.run.Node.Files))
	if len(errs) == 0 {
		return nil
	}
	return []lint.Finding{{
		Rule: "check-finds-errors", Severity: lint.Info,
		Message: "the node's files have " + count(len(errs), "error"), Fix: "`kubectl " + in.Name + " check` shows them",
	}}
}

func (in *invocation[S]) pendingRestarts(ctx context.Context) ([]change.Action, error) {
	pending, err := in.engine.Pending(ctx)
	actions := []change.Action{}
	for _, p := range pending {
		if p.Owner == in.Name {
			actions = append(actions, change.Action{Unit: p.Unit, Job: "restart", Reason: p.Reason, NeedsForce: p.NeedsForce})
		}
	}
	return actions, err
}

// drift plans a bare apply, and reports what that would mend.
func (in *invocation[S]) drift(ctx context.Context, fields *statusFields) []lint.Finding {
	plan, err := in.plan(ctx)
	if err != nil {
		return []lint.Finding{{Rule: "drift-unknown", Severity: lint.Warning, Message: "cannot compare the node with its settings: " + err.Error()}}
	}
	for _, w := range plan.Changes {
		fields.Drift = append(fields.Drift, w.Target)
	}
	for _, action := range plan.Actions() {
		if len(plan.Changes) == 0 && !slices.Contains(fields.Drift, action.Unit) {
			fields.Drift = append(fields.Drift, action.Unit)
		}
	}
	if len(fields.Drift) == 0 {
		return plan.Findings
	}
	return append(plan.Findings, lint.Finding{
		Rule: "drift", Severity: lint.Warning,
		Message: "drift from the stored settings in " + strings.Join(fields.Drift, ", "),
		Fix:     fmt.Sprintf("`kubectl %s diff` shows it, and `apply` mends it", in.Name),
	})
}

func printHealth(w io.Writer, health []Health) {
	if len(health) == 0 {
		return
	}
	rows := [][]string{{"NAME", "HEALTH", "DETAIL"}}
	for _, h := range health {
		state := "unhealthy"
		if h.Healthy {
			state = "healthy"
		}
		rows = append(rows, []string{h.Name, state, h.Detail})
	}
	Table(w, rows)
}
