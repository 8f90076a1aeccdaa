package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v4"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/internal/secret"
)

// The exit codes.
const (
	exitDone = iota
	exitAttention
	exitRefused
	exitRolledBack
	exitFailed
)

// Result is what a verb has to say.
type Result struct {
	Findings []lint.Finding
	// Fields is a struct whose JSON fields stand beside the common ones.
	Fields any
	// Text prints the verb's own output for a person, and for any -o of its own.
	Text func(io.Writer)
	// Attention makes the exit code 1.
	Attention bool

	// closing is the last line for a person, below the findings.
	closing    string
	moreFields any
	plan       *change.Plan
	revision   int
	// trouble is an error that leaves a change in place.
	trouble                    error
	applied, recovered, letsGo bool
	// shown says that the plan was printed before it was applied.
	shown bool
}

// report holds the fields that every verb's JSON has, with secrets masked.
type report struct {
	Changed  bool            `json:"changed"`
	Outcome  string          `json:"outcome"`
	Changes  []changeRow     `json:"changes"`
	Actions  []change.Action `json:"actions"`
	Findings []lint.Finding  `json:"findings"`
	Error    string          `json:"error,omitempty"`
}

type changeRow struct {
	Target string `json:"target"`
	Action string `json:"action"`
	Diff   string `json:"diff"`
}

func newReport(result Result, err error) (report, int) {
	r := report{Outcome: "unchanged", Changes: []changeRow{}, Actions: []change.Action{}, Findings: []lint.Finding{}}
	for _, f := range result.Findings {
		f.Message, f.Fix = secret.Mask(f.Message), secret.Mask(f.Fix)
		r.Findings = append(r.Findings, f)
	}
	if plan := result.plan; plan != nil {
		for _, w := range plan.Changes {
			r.Changes = append(r.Changes, changeRow{w.Target, w.Verb(), unifiedDiff(w)})
		}
		for _, action := range plan.Actions() {
			action.Reason = secret.Mask(action.Reason)
			r.Actions = append(r.Actions, action)
		}
		if r.Changed = !plan.Empty() || result.recovered || result.letsGo; r.Changed && result.applied {
			r.Outcome = "applied"
		} else if r.Changed {
			r.Outcome = "planned"
		}
	}
	if shown := errors.Join(err, result.trouble); shown != nil {
		r.Error = secret.Mask(shown.Error())
	}
	failure, began := errors.AsType[*change.Failure](err)
	switch {
	case began && failure.Undo != nil:
		r.Changed, r.Outcome = true, "failed"
		return r, exitFailed
	case began:
		r.Changed, r.Outcome = result.recovered, "rolled-back"
		return r, exitRolledBack
	case err != nil:
		r.Changed, r.Outcome = result.recovered, "refused"
		return r, exitRefused
	case result.Attention:
		return r, exitAttention
	}
	return r, exitDone
}

// unifiedDiff masks after comparing, so that a changed password still shows as a changed line.
func unifiedDiff(w change.Write) string {
	const maxShown = 1 << 20
	side := func(doc change.Document) (label, text string) {
		switch {
		case !doc.Exists:
			return "/dev/null", ""
		case doc.Link != "":
			return w.Target, "link to " + doc.Link + "\n"
		case len(doc.Data) > maxShown || strings.ContainsRune(string(doc.Data), 0):
			return w.Target, fmt.Sprintf("%d bytes, not shown\n", len(doc.Data))
		case !strings.HasPrefix(w.Target, "/"):
			var indented bytes.Buffer
			if json.Indent(&indented, bytes.TrimSpace([]byte(doc.Data)), "", "  ") == nil {
				return w.Target, indented.String() + "\n"
			}
		}
		return w.Target, string(doc.Data)
	}
	oldLabel, oldText := side(w.Before)
	newLabel, newText := side(w.After)
	diff := udiff.Unified(oldLabel, newLabel, oldText, newText)
	if diff == "" {
		diff = fmt.Sprintf("--- %s\n+++ %s\n", oldLabel, newLabel)
	}
	if w.Before.Mode != w.After.Mode && w.Before.Mode != 0 && w.After.Mode != 0 {
		diff += fmt.Sprintf("mode %04o becomes %04o\n", w.Before.Mode, w.After.Mode)
	}
	return secret.Mask(diff)
}

// finish prints a verb's result and sets the exit code.
func (a *app[S]) finish(result Result, err error) {
	var r report
	r, a.code = newReport(result, err)
	switch {
	case a.task != nil:
		a.task.keep(r, result, a.code)
	case a.output != "json" && a.output != "yaml":
		printText(a.streams, r, result)
	default:
		a.encode(r, result.Fields, result.moreFields)
	}
}

// encode prints a report and a verb's own fields as JSON or YAML.
func (a *app[S]) encode(r report, fields ...any) {
	if r.Error != "" {
		fmt.Fprintln(a.streams.Err, "error:", r.Error)
	}
	data, err := joinJSON(append([]any{r}, fields...)...)
	if err == nil && a.output == "yaml" {
		data, err = jsonToYAML(data)
	}
	if err != nil {
		fmt.Fprintln(a.streams.Err, "error: encode the result:", err)
		a.code = max(a.code, exitAttention)
	}
	_, _ = a.streams.Out.Write(data)
}

// joinJSON makes one object of the fields of several structs.
func joinJSON(structs ...any) ([]byte, error) {
	var members [][]byte
	for _, fields := range structs {
		var object bytes.Buffer
		encoder := json.NewEncoder(&object)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(fields); err != nil {
			return nil, err
		}
		if text := bytes.TrimSpace(object.Bytes()); fields != nil && len(text) > len("{}") {
			members = append(members, text[1:len(text)-1])
		}
	}
	var out bytes.Buffer
	err := json.Indent(&out, fmt.Appendf(nil, "{%s}\n", bytes.Join(members, []byte(","))), "", "  ")
	return out.Bytes(), err
}

func jsonToYAML(data []byte) ([]byte, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	var plain func(*yaml.Node)
	plain = func(node *yaml.Node) {
		// Strings keep their quotes, so that no reader takes "on" or "1.10" for anything else.
		if node.Kind != yaml.ScalarNode || strings.Contains(node.Value, "\n") {
			node.Style = 0
		}
		for i, child := range node.Content {
			if plain(child); node.Kind == yaml.MappingNode && i%2 == 0 {
				child.Style = 0
			}
		}
	}
	plain(&doc)
	return yaml.Dump(&doc, yaml.WithIndent(2), yaml.WithLineWidth(-1))
}
