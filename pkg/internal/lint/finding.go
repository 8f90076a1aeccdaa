// Package lint defines what the plugins report about a node.
package lint

import (
	"cmp"
	"fmt"
	"slices"
)

// Severity says how much a finding matters. Info never changes an exit code.
type Severity string

// The severities, worst first.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Finding is one fault or notice. Its JSON form is part of the command-line contract.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
}

// Place returns "file:line", as far as either is known.
func (f Finding) Place() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// Sort orders findings by place.
func Sort(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
}

// AddedErrors returns the errors in after that before lacks. Lines are left
// out of the comparison, since an edit moves the faults below it.
func AddedErrors(before, after []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(after), func(f Finding) bool {
		return f.Severity != Error || slices.ContainsFunc(before, func(old Finding) bool {
			return old.Rule == f.Rule && old.File == f.File
		})
	})
}
