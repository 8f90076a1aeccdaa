package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

// ANSI colour codes.
const (
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// painter colours text for a terminal, and leaves it alone for anything else.
type painter bool

func painterFor(w io.Writer) painter {
	file, ok := w.(*os.File)
	return painter(ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

func (p painter) paint(colour, text string) string {
	if !p || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func printText(streams Streams, r report, result Result) {
	w, p := streams.Out, painterFor(streams.Out)
	if r.Error == "" && !result.shown {
		printPlan(w, r)
	}
	if result.Text != nil {
		result.Text(w)
	}
	for _, f := range r.Findings {
		printFinding(w, p, f)
	}
	if r.Error != "" {
		fmt.Fprintln(streams.Err, painterFor(streams.Err).paint(red, "error:"), r.Error)
	} else if result.plan != nil {
		fmt.Fprintln(w, p.paint(bold, summary(r, result)))
	} else if result.closing != "" {
		fmt.Fprintln(w, p.paint(bold, result.closing))
	}
}

func printPlan(w io.Writer, r report) {
	p := painterFor(w)
	for _, c := range r.Changes {
		printDiff(w, p, c.Diff)
	}
	for _, action := range r.Actions {
		printAction(w, p, action)
	}
}

func printDiff(w io.Writer, p painter, diff string) {
	for i, line := range strings.Split(strings.TrimSuffix(diff, "\n"), "\n") {
		colour := ""
		switch {
		case i < 2:
			colour = bold
		case strings.HasPrefix(line, "+"):
			colour = green
		case strings.HasPrefix(line, "-"):
			colour = red
		case strings.HasPrefix(line, "@@"):
			colour = cyan
		}
		fmt.Fprintln(w, p.paint(colour, line))
	}
	fmt.Fprintln(w)
}

func printAction(w io.Writer, p painter, action change.Action) {
	fmt.Fprintf(w, "%s: %s\n", p.paint(yellow, string(action.Job)+" "+action.Unit), action.Reason)
}

func printFinding(w io.Writer, p painter, f lint.Finding) {
	colour := map[lint.Severity]string{lint.Error: red, lint.Warning: yellow, lint.Info: cyan}[f.Severity]
	place := ""
	if f.File != "" {
		place = f.Place() + ": "
	}
	fmt.Fprintf(w, "%s %s%s [%s]\n", p.paint(colour, string(f.Severity)+":"), lint.Printable(place), lint.Printable(f.Message), f.Rule)
	if f.Source != "" {
		fmt.Fprintf(w, "  %d | %s\n", f.Line, f.Source)
	}
	if f.Fix != "" {
		fmt.Fprintf(w, "  fix: %s\n", lint.Printable(f.Fix))
	}
}

func summary(r report, result Result) string {
	switch {
	case result.letsGo && result.applied:
		return "No longer managed; every file stays as it is."
	case result.letsGo:
		return "Would stop managing this; every file would stay as it is."
	case !r.Changed && result.revision > 0:
		return fmt.Sprintf("Nothing to change; the settings are stored as revision %d.", result.revision)
	case !r.Changed:
		return "Nothing to change."
	}
	jobs := map[string]int{}
	for _, action := range r.Actions {
		jobs[string(action.Job)]++
	}
	counts := []string{count(len(r.Changes), "change")}
	for _, job := range []string{"reload", "start", "stop"} {
		if jobs[job] > 0 {
			counts = append(counts, count(jobs[job], job))
		}
	}
	tally := strings.Join(append(counts, count(jobs["restart"], "restart")), ", ")
	switch {
	case !result.applied:
		return "Planned: " + tally + "."
	case result.revision > 0:
		return fmt.Sprintf("Applied as revision %d: %s.", result.revision, tally)
	}
	return "Applied: " + tally + "."
}

func count(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Table prints rows in aligned columns, as kubectl does.
func Table(w io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush()
}
