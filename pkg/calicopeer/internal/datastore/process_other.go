//go:build !unix

package datastore

import "os/exec"

func isolate(cmd *exec.Cmd) (kill func() error) {
	return func() error { return cmd.Process.Kill() }
}
