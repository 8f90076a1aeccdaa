package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeprep/nodeprep/pkg/internal/format"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
)

// Services is the service manager; *host.Systemd is the real one.
type Services interface {
	State(ctx context.Context, unit string) (host.UnitState, error)
	DaemonReload(ctx context.Context) error
	Run(ctx context.Context, job host.Job, unit string) error
	Busy(ctx context.Context, units []string) (bool, error)
	Logs(ctx context.Context, unit string, since time.Time) []string
	BootID() string
}

// Engine plans and makes one plugin's changes. Fill in its fields, then call
// Load; to write, call Lock before that and Recover after it.
type Engine struct {
	// Owner is the plugin's name.
	Owner   string
	Node    *host.Node
	Archive Archive
	// Services is nil where only files change.
	Services Services
	// Remote is nil where remote objects are out of reach.
	Remote Store
	// Formats has every format that the plugin may have claimed a key in, and
	// Checks a zero value of every kind of undo check that it can revive.
	Formats []format.Format
	Checks  []Check
	// Timeout bounds each wait.
	Timeout time.Duration
	// Progress hears of each step before it is taken.
	Progress func(step string)
	// Starting, if set, is called when a plan that changes something has passed its preflight.
	Starting func()

	formats     map[string]format.Format
	state       state
	interrupted *journal
}

// Lock takes the archive's one lock.
func (e *Engine) Lock(ctx context.Context, holder string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	return e.Archive.Lock(ctx, holder, func(other string) { e.Progress("waiting for " + other) })
}

// Load reads the stored state.
func (e *Engine) Load(ctx context.Context) error {
	e.formats = map[string]format.Format{}
	for _, f := range append([]format.Format{format.JSON{}, format.Env{}}, e.Formats...) {
		e.formats[f.Name()] = f
	}
	e.state, e.interrupted = state{Format: formatVersion}, nil
	if _, err := load(ctx, e.Archive, stateName, &e.state); err != nil {
		return err
	}
	if e.state.Ledger == nil {
		e.state.Ledger = ledger{}
	}
	if e.state.History == nil {
		e.state.History = map[string][]Revision{}
	}
	var j journal
	found, err := load(ctx, e.Archive, journalName, &j)
	if found {
		e.interrupted = &j
	}
	return err
}

// Unfinished names the plugin whose change has begun and not ended, if any.
func (e *Engine) Unfinished() string {
	if j := e.interrupted; j != nil && j.Transaction > e.state.Transaction {
		return j.Owner
	}
	return ""
}

// Idle reports whether the plugin has nothing here: no settings, no claim and no change to recover from.
func (e *Engine) Idle() bool {
	for _, r := range e.state.Ledger {
		if r.heldBy(e.Owner) {
			return false
		}
	}
	return e.Current().Intent.Removed() && e.interrupted == nil && !slices.ContainsFunc(e.state.Pending, func(p Pending) bool { return p.Owner == e.Owner })
}

// History returns the plugin's revisions, oldest first.
func (e *Engine) History() []Revision { return e.state.History[e.Owner] }

// Current returns the latest revision; revision 0 is the node before the first.
func (e *Engine) Current() Revision {
	if history := e.History(); len(history) > 0 {
		return history[len(history)-1]
	}
	return Revision{}
}

// Pending lists every plugin's restarts that have not happened yet.
func (e *Engine) Pending(ctx context.Context) ([]Pending, error) {
	if e.Services == nil {
		return slices.Clone(e.state.Pending), nil
	}
	var still []Pending
	for _, p := range e.state.Pending {
		state, err := e.Services.State(ctx, p.Unit)
		if err != nil {
			return nil, err
		}
		if state.Invocation == p.Invocation {
			still = append(still, p)
		}
	}
	return still, nil
}

// View shows the node as it is. Each target is read once.
func (e *Engine) View(ctx context.Context) View {
	seen := map[string]Document{}
	return View{files: e.Node.Files.Snapshot(), read: func(target string) (doc Document, err error) {
		doc, ok := seen[target]
		switch {
		case ok || !e.reaches(target):
			return doc, nil
		case isRemote(target):
			if doc, err = e.Remote.Read(ctx, target); doc.Exists {
				doc = Document{}.WithData(string(doc.Data))
			}
		default:
			doc, err = e.Node.Files.Read(target)
		}
		if err == nil {
			seen[target] = doc
		}
		return doc, err
	}}
}

func (e *Engine) reaches(target string) bool { return !isRemote(target) || e.Remote != nil }

// write makes one write, unless the target is not as the plan found it.
func (e *Engine) write(ctx context.Context, w Write) error {
	if isRemote(w.Target) {
		if e.Remote == nil {
			return fmt.Errorf("%s: %w", w.Target, errors.ErrUnsupported)
		}
		return e.bounded(ctx, func(ctx context.Context) error { return e.Remote.Write(ctx, w.Target, w.Before, w.After) })
	}
	switch now, err := e.Node.Files.Read(w.Target); {
	case err != nil:
		return err
	case now == w.After:
		return nil
	case now != w.Before:
		return fmt.Errorf("%s: %w", w.Target, ErrConflict)
	}
	return e.Node.Files.Write(w.Target, w.After)
}

func (e *Engine) bounded(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	return step(ctx)
}
