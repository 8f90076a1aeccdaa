package lint

import (
	"bytes"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
)

// maxKept leaves out programs and the package database, which are read in part or as a stream.
const maxKept = 256 << 10

// memo is a tree that lists each directory and reads each file once. Rules
// come back to the same units, and reading one looks at every step of its path.
type memo struct {
	tree     fs.FS
	listings map[string]answer[[]fs.DirEntry]
	contents map[string]answer[[]byte]
	infos    map[string]answer[fs.FileInfo]
	links    map[string]answer[string]
	folders  map[string]answer[host.Folder]
}

type answer[T any] struct {
	value T
	err   error
}

func newMemo(tree fs.FS) *memo {
	return &memo{
		tree: tree, listings: map[string]answer[[]fs.DirEntry]{}, contents: map[string]answer[[]byte]{},
		infos: map[string]answer[fs.FileInfo]{}, links: map[string]answer[string]{}, folders: map[string]answer[host.Folder]{},
	}
}

func remember[T any](known map[string]answer[T], name string, ask func() (T, error)) (T, error) {
	a, asked := known[name]
	if !asked {
		a.value, a.err = ask()
		known[name] = a
	}
	return a.value, a.err
}

// folder is a short cut to a name. Whatever fails on it is tried again on the
// tree, which has the last word and the better message.
func (m *memo) folder(name string) (host.Folder, bool) {
	files, onDisk := m.tree.(*host.Files)
	if !onDisk {
		return host.Folder{}, false
	}
	const maxOpen = 64
	if len(m.folders) == maxOpen {
		m.closeFolders()
	}
	dir := path.Dir(name)
	folder, err := remember(m.folders, dir, func() (host.Folder, error) { return files.OpenFolder(dir) })
	return folder, err == nil
}

func (m *memo) closeFolders() {
	for _, folder := range m.folders {
		if folder.err == nil {
			folder.value.Close()
		}
	}
	clear(m.folders)
}

func (m *memo) list(name string) ([]fs.DirEntry, error) {
	return remember(m.listings, name, func() ([]fs.DirEntry, error) { return fs.ReadDir(m.tree, name) })
}

func (m *memo) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := m.list(name)
	return slices.Clone(entries), err
}

func (m *memo) ReadFile(name string) ([]byte, error) {
	data, err := remember(m.contents, name, func() ([]byte, error) {
		if info, err := m.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() <= maxKept {
			if folder, open := m.folder(name); open {
				if data, err := folder.ReadFile(info); err == nil {
					return data, nil
				}
			}
		}
		return fs.ReadFile(m.tree, name)
	})
	return slices.Clone(data), err
}

func (m *memo) ReadLink(name string) (string, error) {
	return remember(m.links, name, func() (string, error) {
		if folder, open := m.folder(name); open {
			if target, err := folder.ReadLink(path.Base(name)); err == nil {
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
		return remember(m.infos, name, func() (fs.FileInfo, error) { return fs.Lstat(m.tree, name) })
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
	return keptFile{bytes.NewReader(data), info}, nil
}

type keptFile struct {
	*bytes.Reader
	info fs.FileInfo
}

func (f keptFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (keptFile) Close() error                 { return nil }
