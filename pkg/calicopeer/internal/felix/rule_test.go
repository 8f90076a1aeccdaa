package felix

import (
	"testing"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
)

func TestActionOf(t *testing.T) {
	for last, want := range map[string]model.Action{
		`-A felix-INPUT -m comment --comment "Drop all packets from endpoints to the host" -j DROP`: model.Drop,
		"-A felix-INPUT -j felix-FROM-ENDPOINT":                                                     model.Return,
		"-A felix-INPUT -j ACCEPT":                                                                  model.Accept,
		"-A cali-wl-to-host -j cali-from-wl-dispatch":                                               "",
		"-N cali-wl-to-host":                                                                        "",
	} {
		if got, found := actionOf([]string{"-A x -j ACCEPT", last}); got != want || found != (want != "") {
			t.Errorf("%s: got %q", last, got)
		}
	}
}
