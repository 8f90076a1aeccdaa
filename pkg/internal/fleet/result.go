package fleet

import (
	"fmt"
	"strconv"
	"strings"
)

// The exit codes, of a node and of a run.
const (
	codeDone = iota
	codeAttention
	codeRefused
	codeRolledBack
	codeFailed
)

// The outcomes that the client may give a node in place of its own.
const (
	NotTried   = "not-tried"
	Unknown    = "unknown"
	Refused    = "refused"
	RolledBack = "rolled-back"
	Failed     = "failed"
)

// Result is how a run ended on one node.
type Result struct {
	Node string
	// Reply is nil if the node gave none.
	Reply   *Reply
	Code    int
	Changed bool
	// Outcome is empty where the reply's own stands. Err is what the client has to add.
	Outcome string
	Err     error
	// Skipped says why the node was left out on purpose.
	Skipped string
}

func replied(node Node, reply *Reply) Result {
	return Result{Node: node.Name, Reply: reply, Code: reply.Code, Changed: reply.Changed}
}

func refused(node Node, err error) Result {
	return Result{Node: node.Name, Code: codeRefused, Outcome: Refused, Err: err}
}

func notTried(node Node) Result {
	if node.Skip != "" {
		return Result{Node: node.Name, Outcome: NotTried, Skipped: node.Skip}
	}
	return Result{Node: node.Name, Code: codeRefused, Outcome: NotTried}
}

// Code is a run's exit code: 4 if a node failed or is unknown; else 3 if the run
// stopped after changing or rolling back a node; else the highest of the nodes'.
func Code(results []Result, writes bool) int {
	code, changed := codeDone, false
	for _, r := range results {
		code, changed = max(code, r.Code), changed || r.Changed
	}
	if code == codeRefused && changed && writes {
		return codeRolledBack
	}
	return code
}

// Width is the value of --max-unavailable: a number of nodes, or a percentage of those chosen.
type Width struct {
	n       int
	percent bool
}

// Of rounds down, but never below one node.
func (w Width) Of(nodes int) int {
	if w.percent {
		return max(nodes*w.n/100, 1)
	}
	return max(w.n, 1)
}

// Set implements pflag.Value.
func (w *Width) Set(text string) error {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || percent && n > 100 {
		return fmt.Errorf("give a number of nodes from 1, or a percentage from 1%% to 100%%")
	}
	*w = Width{n, percent}
	return nil
}

// Type implements pflag.Value.
func (*Width) Type() string { return "string" }

func (w *Width) String() string {
	if w.percent {
		return strconv.Itoa(w.n) + "%"
	}
	return strconv.Itoa(max(w.n, 1))
}
