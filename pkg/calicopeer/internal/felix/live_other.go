//go:build !linux

package felix

import "context"

// Live finds no rule: Felix's packet filters are Linux's.
func Live(context.Context) (Rule, error) { return Rule{}, errNoRule }
