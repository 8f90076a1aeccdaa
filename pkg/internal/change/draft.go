package change

import (
	"maps"
	"slices"

	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

// Planner is a plugin's share of a change. Both methods work from what was
// observed beforehand and from the views they are given; they change nothing.
type Planner interface {
	// Want states all that the settings call for. Whatever was claimed before and
	// is not stated again is restored.
	Want(*Draft) error
	// Order arranges the writes into stages. It is not called for a copied tree.
	Order(*Transition) error
}

// Planners is several planners as one, whose stages follow each other.
type Planners []Planner

// Want implements Planner.
func (list Planners) Want(d *Draft) error {
	for _, p := range list {
		if err := p.Want(d); err != nil {
			return err
		}
	}
	return nil
}

// Order implements Planner.
func (list Planners) Order(t *Transition) error {
	for _, p := range list {
		if err := p.Order(t); err != nil {
			return err
		}
	}
	return nil
}

// MainPart is the part of a plugin's settings that no noun names. Other parts
// are called "NOUN/NAME".
const MainPart = ""

// Draft collects a planner's wishes.
type Draft struct {
	// Now is the node as it is.
	Now View

	engine  *Engine
	request Request
	plan    *Plan
	wishes  map[string][]wish
}

// Wants reports whether this run is to state a part.
func (d *Draft) Wants(part string) bool {
	return d.request.Covers(part) && (part != MainPart || d.request.Intent.Main)
}

// Holds reports whether the plugin already has a claim on a target.
func (d *Draft) Holds(target string) bool {
	return d.engine.state.Ledger[target].heldBy(d.engine.Owner)
}

// Add states edits on behalf of a part.
func (d *Draft) Add(part string, edits ...Edit) {
	for _, e := range edits {
		if e.format != nil {
			d.engine.formats[e.format.Name()] = e.format
		}
		d.wishes[e.target] = append(d.wishes[e.target], wish{e, part})
	}
}

// Note adds a notice to the result.
func (d *Draft) Note(finding lint.Finding) { d.plan.Findings = append(d.plan.Findings, finding) }

// Base shows the node without some parts' own edits, drift included. Wishes that
// are worked out from it come out the same whether or not they were applied before.
func (d *Draft) Base(parts ...string) (View, error) {
	return d.BaseOf(func(string) bool { return true }, parts...)
}

// BaseOf is Base for only some targets, where a part has too many to work them all out twice.
func (d *Draft) BaseOf(wanted func(target string) bool, parts ...string) (View, error) {
	released := map[string]Document{}
	only := func(p string) bool { return slices.Contains(parts, p) }
	for _, target := range d.claimed(only) {
		if !wanted(target) {
			continue
		}
		r, err := d.reconcile(target, only, nil, discardEdits)
		if err != nil {
			return View{}, err
		}
		released[target] = r.doc
	}
	return d.Now.With(released), nil
}

// claimed lists the reachable targets on which the covered parts hold a claim.
func (d *Draft) claimed(covers func(string) bool) []string {
	var targets []string
	for target, r := range d.engine.state.Ledger {
		if d.engine.reaches(target) && slices.ContainsFunc(r.Claims, func(c claim) bool { return c.Owner == d.engine.Owner && covers(c.Part) }) {
			targets = append(targets, target)
		}
	}
	slices.Sort(targets)
	return targets
}

func (d *Draft) reconcile(target string, covers func(string) bool, wishes []wish, edits handEdits) (*reconciler, error) {
	doc, err := d.Now.Read(target)
	if err != nil {
		return nil, err
	}
	r := &reconciler{
		owner: d.engine.Owner, formats: d.engine.formats, edits: edits,
		target: target, doc: doc, record: d.engine.state.Ledger[target],
	}
	return r, r.run(covers, wishes)
}

// settle turns the wishes into the plan's changes and new ledger records, and returns the goal.
func (d *Draft) settle() (View, error) {
	targets := slices.AppendSeq(d.claimed(d.request.Covers), maps.Keys(d.wishes))
	slices.Sort(targets)
	goal, edits := map[string]Document{}, mendEdits
	if d.request.Careful {
		edits = respectEdits
	}
	for _, target := range slices.Compact(targets) {
		if !d.engine.reaches(target) {
			d.Note(lint.Finding{Rule: "not-done", Severity: lint.Info, Message: target + " is a remote object, and is not written from here"})
			continue
		}
		r, err := d.reconcile(target, d.request.Covers, d.wishes[target], edits)
		if err != nil {
			return View{}, err
		}
		d.plan.Findings = append(d.plan.Findings, r.notes...)
		d.plan.records[target] = r.record
		if before, _ := d.Now.Read(target); before != r.doc {
			goal[target] = r.doc
			d.plan.Changes = append(d.plan.Changes, Write{target, before, r.doc})
		}
	}
	return d.Now.With(goal), nil
}
