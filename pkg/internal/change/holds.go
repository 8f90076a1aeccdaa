package change

import "slices"

// Holds reports whether the plugin already has a claim on a target.
func (d *Draft) Holds(target string) bool {
	return slices.ContainsFunc(d.engine.state.Ledger[target].Claims, func(c claim) bool { return c.Owner == d.engine.Owner })
}
