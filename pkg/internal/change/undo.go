package change

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

// backward undoes the stages that have begun, last first. It stops at a stage
// that fails: the states before it may not be safe for a service that is down.
func (tx *transaction) backward(ctx context.Context) error {
	for j := tx.journal; j.Begun > 0; {
		stage := j.Stages[j.Begun-1]
		undo := &Stage{Reason: "undo", DaemonReload: stage.DaemonReload}
		for _, w := range slices.Backward(stage.Writes) {
			undo.Writes = append(undo.Writes, Write{w.Target, w.After, w.Before})
		}
		// A stage with jobs that never began has not reached the service.
		reached := len(stage.Actions) == 0 || j.Acted >= j.Begun && tx.Services != nil
		if reached {
			var err error
			if undo.Actions, err = tx.reverseActions(ctx, stage); err != nil {
				return err
			}
		}
		if err := tx.perform(ctx, undo, tx.writeBackward, func() error { return nil }); err != nil {
			return err
		}
		if reached && tx.Services != nil && !tx.keptAny(stage) {
			if err := tx.verify(ctx, stage.UndoChecks, Probe{Actions: undo.Actions, Undoing: true}); err != nil {
				return err
			}
		}
		tx.discard(stage.UndoDiscards)
		j.Begun--
		_ = save(ctx, tx.Archive, journalName, j) // undo goes on even on a full disk
	}
	return nil
}

func (tx *transaction) reverseActions(ctx context.Context, stage *Stage) ([]Action, error) {
	edited := slices.ContainsFunc(stage.Writes, func(w Write) bool {
		if isRemote(w.Target) {
			return false
		}
		now, err := tx.Node.Files.Read(w.Target)
		return err == nil && now != w.Before && now != w.After
	})
	var actions []Action
	for _, action := range slices.Backward(stage.Actions) {
		state, err := tx.Services.State(ctx, action.Unit)
		if err != nil {
			return nil, err
		}
		if action.Job == host.Reload && !state.Running() {
			// It has died since. The files that it died on may be what keeps its containers alive.
			tx.Progress("start " + action.Unit)
			if tx.bounded(ctx, func(ctx context.Context) error { return tx.Services.Run(ctx, host.Start, action.Unit) }) == nil {
				state.Active = "active"
			}
		}
		switch {
		case action.Job == host.Start && state.Load == "not-found" && !state.Running():
			continue
		case action.Job == host.Start:
			action.Job = host.Stop
		case action.Job == host.Stop, action.Job == host.Reload && !state.Running():
			action.Job = host.Start
		case action.Job == host.Restart && edited:
			// Nobody has judged whether a restart on someone else's edit is safe.
			action.Job = host.Start
		}
		actions = append(actions, action)
	}
	return actions, nil
}

// writeBackward leaves alone a target that someone else has changed, or that is out of reach.
func (tx *transaction) writeBackward(ctx context.Context, w Write) error {
	if slices.Contains(tx.kept, w.Target) {
		return nil
	}
	if !isRemote(w.Target) {
		tx.Node.Files.Tidy(w.Target)
		if now, err := tx.Node.Files.Read(w.Target); err == nil && now != w.Before && tx.precedes(w.Target, now) {
			return nil
		}
	}
	err := tx.write(ctx, w)
	if errors.Is(err, ErrConflict) || errors.Is(err, errors.ErrUnsupported) {
		tx.kept = append(tx.kept, w.Target)
		return nil
	}
	return err
}

// precedes reports whether a target is in a state that it had before the current
// stage, as it is after an undo that could not record its progress.
func (tx *transaction) precedes(target string, doc Document) bool {
	return slices.ContainsFunc(tx.begunWrites(), func(w Write) bool { return w.Target == target && w.Before == doc })
}

func (tx *transaction) begunWrites() []Write {
	var writes []Write
	for _, stage := range tx.journal.Stages[:tx.journal.Begun] {
		writes = append(writes, stage.Writes...)
	}
	return writes
}

func (tx *transaction) keptAny(stage *Stage) bool {
	return slices.ContainsFunc(stage.Writes, func(w Write) bool { return slices.Contains(tx.kept, w.Target) })
}

// close ends a transaction that did not commit. Targets that still carry some
// of it enter the ledger, so that the next plan mends them by key. Restarts that
// were pending stay so: undo restarted those units on their old files.
func (tx *transaction) close(ctx context.Context, pending []Pending) error {
	for _, w := range tx.begunWrites() {
		if !slices.Contains(tx.kept, w.Target) {
			tx.kept = append(tx.kept, w.Target)
		}
	}
	folders := tx.pruneFolders(slices.Clone(tx.journal.Folders))
	if len(tx.kept)+len(pending) > 0 {
		next := tx.state
		next.Ledger, next.Pending, next.Folders = maps.Clone(next.Ledger), pending, slices.Concat(next.Folders, folders)
		next.Invocations = nil
		for _, target := range tx.kept {
			next.Ledger.put(target, straddle(next.Ledger[target], tx.journal.Records[target]))
		}
		for i, p := range pending {
			if tx.Services == nil {
				break
			}
			if state, err := tx.Services.State(ctx, p.Unit); err == nil {
				pending[i].Invocation = state.Invocation
			}
		}
		if err := save(ctx, tx.Archive, stateName, next); err != nil {
			return err
		}
		tx.state = next
	}
	return tx.Archive.Save(ctx, journalName, nil)
}

// whatIsLeft tells an administrator the state that a failed undo leaves.
func (tx *transaction) whatIsLeft(ctx context.Context) string {
	var text strings.Builder
	for _, line := range tx.logs(ctx) {
		text.WriteString("    " + line + "\n")
	}
	var targets []string
	for _, w := range tx.begunWrites() {
		if now, err := tx.View(ctx).Read(w.Target); !slices.Contains(targets, w.Target) && (err != nil || now != tx.original(w.Target)) {
			targets = append(targets, w.Target)
		}
	}
	if len(targets) > 0 {
		fmt.Fprintf(&text, "not yet as before: %s\n", strings.Join(targets, ", "))
	}
	fmt.Fprintf(&text, "mend the cause, then run `kubectl %s apply`, which first finishes the undo; the earlier contents are in %s/%s", tx.Owner, tx.Archive, journalName)
	return text.String()
}

func (tx *transaction) original(target string) Document {
	writes := tx.begunWrites()
	return writes[slices.IndexFunc(writes, func(w Write) bool { return w.Target == target })].Before
}

// Recover undoes a transaction that was cut off, whichever plugin began it, and
// says what it did. An undo that fails does not stand in the way of the next
// plan, which may be the very thing that mends the node.
func (e *Engine) Recover(ctx context.Context) ([]lint.Finding, error) {
	j, owner := e.interrupted, e.Unfinished()
	if j == nil {
		return nil, nil
	}
	ctx = context.WithoutCancel(ctx)
	if e.interrupted = nil; owner == "" {
		return nil, e.Archive.Save(ctx, journalName, nil)
	}
	if j.Begun > len(j.Stages) {
		return nil, fmt.Errorf("%s/%s is damaged: move it away", e.Archive, journalName)
	}
	e.Progress("undoing an interrupted change by kubectl " + owner)
	tx := &transaction{Engine: e, journal: j}
	if err := tx.awaitJobs(ctx); err != nil {
		return nil, err
	}
	if e.Services != nil && e.Services.BootID() != j.BootID {
		j.Acted = j.Begun // the boot started every service on whatever was written
	}
	if owner != e.Owner {
		foreign := *e
		foreign.Remote = nil
		tx.Engine = &foreign
	}
	finding := lint.Finding{Rule: "recovered", Severity: lint.Info, Message: "undid an interrupted change by kubectl " + owner}
	undoErr := tx.backward(ctx)
	pending, err := e.Pending(ctx)
	if err == nil {
		err = tx.close(ctx, pending)
	}
	e.state = tx.state
	if undoErr != nil || len(tx.kept) > 0 {
		finding.Severity, finding.Fix = lint.Warning, fmt.Sprintf("`kubectl %s apply` takes out what is left of it", owner)
		finding.Message = fmt.Sprintf("an interrupted change by kubectl %s could not be undone in %s", owner, strings.Join(tx.kept, ", "))
		if undoErr != nil {
			finding.Message += ": " + undoErr.Error()
		}
	}
	return []lint.Finding{finding}, err
}

// awaitJobs lets systemd finish what the interrupted run asked of it. A job
// that outlasts the timeout is one that undo has to replace.
func (tx *transaction) awaitJobs(ctx context.Context) error {
	var units []string
	for _, stage := range tx.journal.Stages {
		for _, action := range stage.Actions {
			units = append(units, action.Unit)
		}
	}
	if tx.Services == nil || len(units) == 0 {
		return nil
	}
	errBusy := errors.New("busy")
	ctx, cancel := context.WithTimeout(ctx, tx.Timeout)
	defer cancel()
	err := Poll(ctx, func() error {
		busy, err := tx.Services.Busy(ctx, units)
		if busy {
			return errBusy
		}
		return err
	})
	if errors.Is(err, errBusy) {
		return nil
	}
	return err
}
