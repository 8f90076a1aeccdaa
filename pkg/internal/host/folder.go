package host

import (
	"io/fs"
	"os"
	"syscall"
)

// Folder is an open directory of a node. It reaches an entry by its base name in
// one step, where Files walks the whole path, and follows no link out of itself.
type Folder struct{ root *os.Root }

// OpenFolder opens a directory, which the caller closes.
func (f *Files) OpenFolder(name string) (Folder, error) {
	// Opening a FIFO would block.
	if info, err := f.Stat(name); err == nil && !info.IsDir() {
		return Folder{}, pathError("open", name, syscall.ENOTDIR)
	}
	root, err := at(f, "open", name, true, f.root.OpenRoot)
	return Folder{root}, err
}

// ReadLink returns a link's target.
func (d Folder) ReadLink(base string) (string, error) { return d.root.Readlink(base) }

// ReadFile reads a regular file that was just listed, failing if it has grown since.
func (d Folder) ReadFile(info fs.FileInfo) ([]byte, error) {
	file, err := d.root.OpenFile(info.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size()+1)
	n, err := file.Read(data)
	if err == nil && int64(n) != info.Size() {
		err = fs.ErrInvalid
	}
	return data[:n], err
}

// Close releases the directory.
func (d Folder) Close() { _ = d.root.Close() }
