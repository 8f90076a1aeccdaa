package lab

import (
	"fmt"
	"slices"
)

// Median returns the middle sample.
func Median[T ~int64 | ~float64](samples []T) T {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[len(sorted)/2]
}

// Ratio prints our figure beside a peer's from the same run, and whether their
// ratio is at most the target. A miss is reported and fails nothing.
func Ratio(measure, unit string, ours float64, peer string, theirs, atMost float64) {
	fmt.Printf("%-44s %9.2f %-3s %6.2fx %s (%.2f %s), target at most %gx: %s\n",
		measure, ours, unit, ours/theirs, peer, theirs, unit, atMost, verdict(ours/theirs <= atMost))
}

// Limit prints a figure beside its absolute target.
func Limit(measure, unit string, ours, atMost float64) {
	fmt.Printf("%-44s %9.2f %-3s target at most %g: %s\n", measure, ours, unit, atMost, verdict(ours <= atMost))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
