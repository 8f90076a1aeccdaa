package dockerd

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/nodeprep/internal/spec"
)

// flagCheck has the installed dockerd parse options, which refuses a typo without a restart.
// Not every dockerd has --validate, but all parse their flags before they print their version.
type flagCheck struct {
	program string
	opts    []spec.DockerOpt
}

func (flagCheck) Kind() string   { return "dockerd-flags" }
func (flagCheck) String() string { return "dockerd knows each --docker-opt" }

func (c flagCheck) Verify(ctx context.Context, _ change.Probe) error {
	if !strings.Contains(c.program, "dockerd") {
		return nil // a wrapper, which might do anything with them
	}
	args := []string{"--version"} // first, or a flag that lacks its value would take it for one
	for _, opt := range c.opts {
		args = append(args, string(opt))
	}
	out, err := exec.CommandContext(ctx, c.program, args...).CombinedOutput()
	if _, refused := errors.AsType[*exec.ExitError](err); refused {
		complaint, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(string(out)), "Status: "), "\n")
		return fmt.Errorf("--docker-opt: dockerd says: %s; `dockerd --help` lists its options", complaint)
	}
	return err
}
