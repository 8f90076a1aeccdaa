package lint

import (
	"cmp"
	"slices"
)

// Rule is one kind of fault. Users give its name to --ignore, so it never changes.
type Rule struct {
	Name string `json:"name"`
	// Severity is the worst that its findings have.
	Severity Severity `json:"severity"`
}

// As returns the rule with a milder severity, for a case that matters less.
func (r Rule) As(severity Severity) Rule { return Rule{r.Name, severity} }

// Rules that every plugin has.
var (
	FileUnreadable = Rule{"file-unreadable", Error}
	FileMalformed  = Rule{"file-malformed", Error}
)

// Checker is a family of rules, and the function that reports their findings.
type Checker struct {
	Rules []Rule
	Check func(*Node)
}

// Suite is all the checkers of a plugin.
type Suite []Checker

// Rules returns the catalogue, in order of name.
func (s Suite) Rules() []Rule {
	rules := []Rule{FileUnreadable, FileMalformed}
	for _, checker := range s {
		rules = append(rules, checker.Rules...)
	}
	slices.SortFunc(rules, func(a, b Rule) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(rules)
}

// Run returns what the checkers find on a node, in order of place.
func (s Suite) Run(node *Node) []Finding {
	go node.packages() //nolint:errcheck // read beside the units; the rule that asks gets the error
	for _, checker := range s {
		checker.Check(node)
	}
	sortFindings(node.findings)
	return node.findings
}
