package cli

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/nodeprep/nodeprep/pkg/internal/settings"
)

func (in *invocation[S]) showSettings(ctx context.Context) (Result, error) {
	if err := in.openState(ctx, false); err != nil {
		return Result{}, err
	}
	stored, err := settings.Encode(in.run.Stored, in.Kind)
	if err != nil {
		return Result{}, err
	}
	doc, err := settings.Show(stored)
	if err != nil {
		return Result{}, err
	}
	var fields struct {
		Settings any `json:"settings"` // its shape is the plugin's, with masks in place of some values
	}
	if err := doc.Decode(&fields.Settings); err != nil {
		return Result{}, err
	}
	text, err := yaml.Dump(doc, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if in.output == "yaml" {
		in.output = "text" // which is the YAML that -f takes
	}
	return Result{Fields: fields, Text: func(w io.Writer) { _, _ = w.Write(text) }}, err
}

type revisionRow struct {
	Revision int       `json:"revision"`
	Time     time.Time `json:"time"`
	Cause    string    `json:"cause"`
	Targets  []string  `json:"targets"`
	Run      string    `json:"run,omitempty"`
}

func (in *invocation[S]) history(ctx context.Context) (Result, error) {
	if err := in.openState(ctx, false); err != nil {
		return Result{}, err
	}
	var fields struct {
		Revisions []revisionRow `json:"revisions"`
	}
	fields.Revisions = []revisionRow{}
	rows := [][]string{{"REVISION", "TIME", "CAUSE", "CHANGED"}}
	for _, r := range in.engine.History() {
		fields.Revisions = append(fields.Revisions, revisionRow{r.Number, r.Time, r.Cause, r.Targets, r.Run})
		if r.Run != "" {
			r.Cause += " (run " + r.Run + ")"
		}
		rows = append(rows, []string{strconv.Itoa(r.Number), r.Time.Format(time.RFC3339), r.Cause, abridge(r.Targets)})
	}
	return Result{Fields: fields, Text: func(w io.Writer) {
		if len(rows) == 1 {
			fmt.Fprintln(w, "No revisions yet.")
			return
		}
		Table(w, rows)
	}}, nil
}

func abridge(targets []string) string {
	const most = 2
	switch {
	case len(targets) == 0:
		return "settings only"
	case len(targets) > most:
		return fmt.Sprintf("%s and %d more", targets[0], len(targets)-1)
	}
	return strings.Join(targets, ", ")
}
