// Package change is the one path that every change takes: a planner states
// edits, the ledger turns them into file contents, the planner orders those
// into stages, and the transaction makes them or undoes them.
package change

import (
	"context"
	"errors"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/format"
)

// Edit is one wish about a target: a file, by its absolute path, or a remote
// object, by any name that does not start with a slash.
type Edit struct {
	target  string
	format  format.Format // nil for the whole target
	key     string
	value   value
	link    bool
	private bool
}

// File wants a target to be ours alone, with this content.
func File(target, content string) Edit { return Edit{target: target, value: present(content)} }

// Link wants a symlink below host.UnitDir, such as the one that enables a unit.
func Link(target, destination string) Edit {
	return Edit{target: target, value: present(destination), link: true}
}

// Set wants one key of a target to have a value.
func Set(target string, f format.Format, key, text string) Edit {
	return Edit{target: target, format: f, key: key, value: present(text)}
}

// Delete wants one key of a target to be absent.
func Delete(target string, f format.Format, key string) Edit {
	return Edit{target: target, format: f, key: key}
}

// Private also wants the file to be readable by its owner only.
func (e Edit) Private() Edit {
	e.private = true
	return e
}

// Store holds remote objects. Each is a document, absent or with Data set.
type Store interface {
	// Read may answer from a listing that was taken once.
	Read(ctx context.Context, target string) (Document, error)
	// Write turns the object from before into after. It succeeds if it is already
	// there, and returns ErrConflict if someone else changed what it would change.
	Write(ctx context.Context, target string, before, after Document) error
}

// ErrConflict means that a target is no longer as it was read.
var ErrConflict = errors.New("someone else changed it since it was read")

func isRemote(target string) bool { return !strings.HasPrefix(target, "/") }
