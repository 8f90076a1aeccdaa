package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/fleet"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/internal/secret"
)

// nodeRow is a node's own report, with what the client knows of it on top.
type nodeRow struct {
	report
	result fleet.Result
	// detail is one line for the table.
	detail string
}

func rowOf(result fleet.Result) nodeRow {
	row := nodeRow{result: result}
	row.report, _ = newReport(Result{}, nil)
	if reply := result.Reply; reply != nil {
		_ = json.Unmarshal(reply.Report, &row.report) // it was decoded once already, as part of the reply
		row.detail = reply.Summary
	}
	row.Changed, row.Outcome = result.Changed, cmp.Or(result.Outcome, row.Outcome)
	if result.Err != nil {
		row.Error = strings.TrimSpace(row.Error + "\n" + secret.Mask(result.Err.Error()))
		row.detail = row.Error
	}
	if result.Skipped != "" {
		row.detail = "Skipped: " + result.Skipped + "."
		row.Findings = append(row.Findings, lint.Finding{Rule: "node-skipped", Severity: lint.Info, Message: "skipped: " + result.Skipped})
	}
	const most = 90
	line, _, _ := strings.Cut(row.detail, "\n")
	row.detail = clip(lint.Printable(strings.TrimSuffix(line, ":")), most)
	return row
}

// MarshalJSON keeps the fields that the verb added on the node.
func (row nodeRow) MarshalJSON() ([]byte, error) {
	own := map[string]json.RawMessage{}
	if row.result.Reply != nil {
		_ = json.Unmarshal(row.result.Reply.Report, &own)
	}
	for _, common := range []string{"node", "changed", "outcome", "changes", "actions", "findings", "error"} {
		delete(own, common)
	}
	return joinJSON(map[string]string{"node": row.result.Node}, row.report, own)
}

type fleetFields struct {
	Run   string    `json:"run"`
	Nodes []nodeRow `json:"nodes"`
}

// report prints the run's result and sets the exit code.
func (r *fleetRun[S]) report(results []fleet.Result, err error) {
	fields := fleetFields{Nodes: []nodeRow{}}
	if r.Fleet != nil {
		fields.Run = r.ID
	}
	if err != nil {
		r.finish(Result{Fields: fields}, err)
		return
	}
	for _, result := range results {
		fields.Nodes = append(fields.Nodes, rowOf(result))
	}
	r.code = fleet.Code(results, r.changes())
	whole, _ := newReport(Result{}, nil)
	whole.Changed = slices.ContainsFunc(results, func(r fleet.Result) bool { return r.Changed })
	switch {
	case r.code >= exitRefused:
		whole.Outcome = map[int]string{exitRefused: fleet.Refused, exitRolledBack: fleet.RolledBack, exitFailed: fleet.Failed}[r.code]
		whole.Error = r.shortfall(fields.Nodes).Error()
	case whole.Changed && r.changes():
		whole.Outcome = "applied"
	case whole.Changed:
		whole.Outcome = "planned"
	}
	if r.output != "text" {
		r.encode(whole, fields)
		return
	}
	printNodes(r.streams.Out, fields.Nodes)
	if whole.Error != "" {
		fmt.Fprintln(r.streams.Err, painterFor(r.streams.Err).paint(red, "error:"), whole.Error)
	} else if whole.Outcome == "applied" {
		fmt.Fprintf(r.streams.Out, "\nTo undo this run: %s\n", r.undoCommand())
	}
}

// shortfall says where a run did not get through, and what can be done now.
func (r *fleetRun[S]) shortfall(rows []nodeRow) error {
	var troubled, untried, kept []string
	for _, row := range rows {
		if row.Outcome == fleet.NotTried && row.result.Skipped == "" {
			untried = append(untried, row.result.Node)
		} else if row.result.Code >= exitRefused || row.result.Code == exitAttention && r.changes() {
			troubled = append(troubled, row.result.Node+" ("+row.Outcome+")")
		}
		if r.changes() && row.Outcome == "applied" {
			kept = append(kept, row.result.Node)
		}
	}
	text := "interrupted"
	if len(troubled) > 0 && r.changes() {
		text = "the rollout stopped at " + fleet.SomeOf(troubled)
	} else if len(troubled) > 0 {
		text = "no result from " + fleet.SomeOf(troubled)
	}
	if len(untried) > 0 {
		text += "; not tried: " + fleet.SomeOf(untried)
	}
	if len(kept) > 0 {
		text += fmt.Sprintf("\nthe change stays on %s: run the command again to go on, or undo it with `%s`", fleet.SomeOf(kept), r.undoCommand())
	}
	return errors.New(text)
}

func (r *fleetRun[S]) undoCommand() string {
	return secret.Mask(strings.Join(append([]string{"kubectl", r.Name, "rollback", "--" + runFlag, r.ID}, r.route...), " "))
}

// printNodes shows each diff, finding and error once, under the nodes that have it, and then a table.
func printNodes(w io.Writer, rows []nodeRow) {
	p := painterFor(w)
	var blocks, groups []string
	nodesOf := map[string][]string{}
	table := [][]string{{"NODE", "OUTCOME", "DETAIL"}}
	for _, row := range rows {
		for _, block := range row.blocks(p) {
			if nodes := nodesOf[block]; len(nodes) == 0 {
				blocks = append(blocks, block)
			} else if nodes[len(nodes)-1] == row.result.Node {
				continue
			}
			nodesOf[block] = append(nodesOf[block], row.result.Node)
		}
		table = append(table, []string{row.result.Node, row.Outcome, row.detail})
	}
	textOf := map[string]string{}
	for _, block := range blocks {
		group := strings.Join(nodesOf[block], ", ")
		if len(nodesOf[block]) == len(rows) && len(rows) > 10 {
			group = fmt.Sprintf("all %d nodes", len(rows))
		}
		if textOf[group] == "" {
			groups = append(groups, group)
		}
		textOf[group] += block
	}
	for _, group := range groups {
		fmt.Fprintf(w, "%s\n%s\n\n", p.paint(bold, "=== "+group), strings.TrimRight(textOf[group], "\n"))
	}
	// After history or settings, it would only say "unchanged" of each node.
	if len(groups) == 0 || slices.ContainsFunc(rows, func(row nodeRow) bool { return row.detail != "" || row.result.Reply == nil }) {
		Table(w, table)
	}
}

// blocks is what a local run would print, in pieces that other nodes may share.
func (row nodeRow) blocks(p painter) []string {
	var blocks []string
	add := func(write func(io.Writer)) {
		var text strings.Builder
		if write(&text); text.Len() > 0 {
			blocks = append(blocks, text.String())
		}
	}
	if row.Error == "" || row.Outcome == "applied" {
		for _, c := range row.Changes {
			add(func(w io.Writer) { printDiff(w, p, c.Diff) })
		}
		for _, action := range row.Actions {
			add(func(w io.Writer) { printAction(w, p, action) })
		}
	}
	if reply := row.result.Reply; reply != nil && reply.Text != "" {
		blocks = append(blocks, reply.Text)
	}
	for _, f := range row.Findings {
		add(func(w io.Writer) { printFinding(w, p, f) })
	}
	if row.Error != "" {
		blocks = append(blocks, p.paint(red, "error:")+" "+row.Error+"\n")
	}
	return blocks
}

func clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:max(most-1, 0)]) + "…"
	}
	return text
}
