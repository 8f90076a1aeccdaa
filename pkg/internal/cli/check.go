package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

func (a *app[S]) checkVerb() verb[S] {
	return verb[S]{
		name: "check", short: "Find faults in the node's files, whoever wrote them",
		examples: []string{"check", "check --root /mnt/image"}, own: &Command[S]{}, run: (*invocation[S]).check,
	}
}

func (in *invocation[S]) check(context.Context) (Result, error) {
	if err := in.openNode(); err != nil {
		return Result{}, err
	}
	in.progress(in.target())
	findings := in.Lint(in.run.Node.Files)
	lint.Sort(findings)
	result := Result{Findings: findings}
	result.Attention = slices.ContainsFunc(findings, func(f lint.Finding) bool { return f.Severity != lint.Info })
	if !result.Attention {
		result.Text = func(w io.Writer) { fmt.Fprintln(w, "No faults found.") }
	}
	return result, nil
}
