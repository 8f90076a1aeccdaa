package host

import (
	"io/fs"
	"os"
	"syscall"
)

// folder is an open directory of a node. It reaches an entry by its base name in
// one step, where Files walks the whole path, and follows no link out of itself.
type folder struct{ root *os.Root }

// openFolder opens a directory, which the caller closes.
func (f *Files) openFolder(name string) (folder, error) {
	// Opening a FIFO would block.
	if info, err := f.Stat(name); err == nil && !info.IsDir() {
		return folder{}, pathError("open", name, syscall.ENOTDIR)
	}
	root, err := look(f, "open", name, true, f.root.OpenRoot)
	return folder{root}, err
}

func (d folder) readLink(base string) (string, error) { return d.root.Readlink(base) }

// readFile reads a regular file that was just listed, failing if it has grown since.
func (d folder) readFile(info fs.FileInfo) ([]byte, error) {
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

func (d folder) close() { _ = d.root.Close() }
