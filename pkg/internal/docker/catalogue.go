package docker

import "slices"

// Options returns every option that Lookup knows.
func Options() []Option { return slices.Clone(options) }
