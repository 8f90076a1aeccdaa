package change

import (
	"context"
	"maps"
)

// LoadedAsApplied is Loaded for a unit that reads its files only when it starts.
// If it has not started since our last change, it runs on our values, whatever
// has been done to them by hand, and mending that takes no restart.
func (t *Transition) LoadedAsApplied(unit, invocation string) View {
	loaded := t.Loaded(unit)
	t.plan.watched = append(t.plan.watched, unit)
	if invocation == "" || t.engine.state.Invocations[unit] != invocation {
		return loaded
	}
	mended := map[string]Document{}
	for target := range t.plan.records {
		if doc, ok := t.asClaimed(target); ok {
			mended[target] = doc
		}
	}
	pending, _ := t.pending(unit)
	return t.Before.With(mended).With(pending.Loaded)
}

// asClaimed returns a target with the values of our stored claims, if it has drifted from them.
func (t *Transition) asClaimed(target string) (Document, bool) {
	doc, _ := t.Before.Read(target) // planning has read it
	r := &reconciler{formats: t.engine.formats, doc: doc, record: t.engine.state.Ledger[target]}
	for _, c := range r.record.Claims {
		switch now, err := r.get(r.doc, c); {
		case err != nil || now == c.Value || c.Owner != t.engine.Owner:
		case c.whole():
			r.doc = r.doc.WithData(string(c.Value.Text))
		case r.put(c, c.Value) != nil:
			return doc, false
		}
	}
	return r.doc, r.doc != doc
}

// invocationsAfter notes which run of each watched unit has the committed change.
func (e *Engine) invocationsAfter(ctx context.Context, plan *Plan) map[string]string {
	if e.Services == nil {
		return nil // files have changed, and no service knows
	}
	invocations := map[string]string{}
	maps.Copy(invocations, e.state.Invocations)
	for _, unit := range plan.watched {
		state, _ := e.Services.State(ctx, unit) // not knowing only costs a restart
		invocations[unit] = state.Invocation
	}
	return invocations
}
