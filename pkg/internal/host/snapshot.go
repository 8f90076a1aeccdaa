package host

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// maxKept leaves out programs and the package database, which are read in part or as a stream.
const maxKept = 256 << 10

// Snapshot returns the tree as an fs.FS that lists each directory and reads each
// file once, until the next Write. Planners and rules come back to the same
// units, and reading one looks at every step of its path.
func (f *Files) Snapshot() fs.FS {
	f.snapshot.CompareAndSwap(nil, &memo{tree: f})
	return f.snapshot.Load()
}

func (f *Files) dropSnapshot() {
	if m := f.snapshot.Swap(nil); m != nil {
		m.folders.Range(func(_, known any) bool {
			if a := known.(answer[folder]); a.err == nil {
				a.value.close()
			}
			return true
		})
	}
}

type memo struct {
	tree                                      *Files
	listings, contents, infos, links, folders sync.Map
	opened                                    atomic.Int32
}

type answer[T any] struct {
	value T
	err   error
}

func remember[T any](known *sync.Map, name string, ask func() (T, error)) (T, error) {
	a, asked := known.Load(name)
	if !asked {
		value, err := ask()
		a, _ = known.LoadOrStore(name, answer[T]{value, err})
	}
	return a.(answer[T]).value, a.(answer[T]).err
}

// folder is a short cut to a name. Whatever fails on it is tried again on the
// tree, which has the last word and the better message.
func (m *memo) folder(name string) (folder, bool) {
	const maxOpen = 256
	dir := path.Dir(name)
	open, err := remember(&m.folders, dir, func() (folder, error) {
		if m.opened.Add(1) > maxOpen {
			return folder{}, syscall.EMFILE
		}
		return m.tree.openFolder(dir)
	})
	return open, err == nil
}

func (m *memo) list(name string) ([]fs.DirEntry, error) {
	return remember(&m.listings, name, func() ([]fs.DirEntry, error) { return fs.ReadDir(m.tree, name) })
}

func (m *memo) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := m.list(name)
	return slices.Clone(entries), err
}

func (m *memo) ReadFile(name string) ([]byte, error) {
	data, err := remember(&m.contents, name, func() ([]byte, error) {
		if info, err := m.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() <= maxKept {
			if folder, open := m.folder(name); open {
				if data, err := folder.readFile(info); err == nil {
					return data, nil
				}
			}
		}
		return fs.ReadFile(m.tree, name)
	})
	return slices.Clone(data), err
}

func (m *memo) ReadLink(name string) (string, error) {
	return remember(&m.links, name, func() (string, error) {
		if folder, open := m.folder(name); open {
			if target, err := folder.readLink(path.Base(name)); err == nil {
				return target, nil
			}
		}
		return fs.ReadLink(m.tree, name)
	})
}

// Lstat lists only the folders of units, of which most entries are needed.
func (m *memo) Lstat(name string) (fs.FileInfo, error) {
	dir, base := path.Split(name)
	if !strings.Contains(dir, "systemd/system") {
		return remember(&m.infos, name, func() (fs.FileInfo, error) { return fs.Lstat(m.tree, name) })
	}
	entries, err := m.list(dir[:len(dir)-1])
	if err != nil {
		return fs.Lstat(m.tree, name)
	}
	i, found := slices.BinarySearchFunc(entries, base, func(e fs.DirEntry, base string) int { return strings.Compare(e.Name(), base) })
	if !found {
		return nil, &fs.PathError{Op: "stat", Path: "/" + name, Err: syscall.ENOENT}
	}
	return entries[i].Info()
}

func (m *memo) Stat(name string) (fs.FileInfo, error) {
	info, err := m.Lstat(name)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return fs.Stat(m.tree, name)
	}
	return info, err
}

func (m *memo) Open(name string) (fs.File, error) {
	info, err := m.Stat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxKept {
		return m.tree.Open(name)
	}
	data, err := m.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return openFile{strings.NewReader(string(data)), info}, nil
}
