//go:build unix

package datastore

import (
	"os/exec"
	"syscall"
)

// isolate gives cmd a process group, and returns what kills all of it: calicoctl is often a wrapper script.
func isolate(cmd *exec.Cmd) (kill func() error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
