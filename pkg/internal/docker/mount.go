package docker

import (
	"cmp"
	"strings"
)

// ParseMount reads the value of `docker run --mount`.
func ParseMount(text string) (source, target string) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	return cmp.Or(fields["source"], fields["src"]), cmp.Or(fields["target"], fields["destination"], fields["dst"])
}
