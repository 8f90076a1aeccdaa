package lint

import (
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

// Node is a node's files as rules see them, and collects their findings.
// What it cannot read it reports itself, so that a rule only has to skip it.
type Node struct {
	FS fs.FS
	// Live means that this is the running machine. A copy may lack programs,
	// certificates, /run and packaged units, and none of that is a fault there.
	Live bool

	findings []Finding
	reported map[Finding]bool
	index    *unit.Node
	units    map[string]*unit.Unit
	packages func() (map[string]string, error)
}

// NewNode returns the node whose root directory is tree. It reads each file
// once, so it does not see later changes, and is not for concurrent use.
func NewNode(tree fs.FS, live bool) *Node {
	if files, onDisk := tree.(*host.Files); onDisk {
		tree = files.Snapshot()
	}
	packages := sync.OnceValues(func() (map[string]string, error) { return readPackages(tree) })
	return &Node{FS: tree, Live: live, reported: map[Finding]bool{}, units: map[string]*unit.Unit{}, packages: packages}
}

// Report records a finding. The message says what will go wrong.
func (n *Node) Report(rule Rule, pos unit.Pos, message, fix string) {
	n.Add(Finding{Rule: rule.Name, Severity: rule.Severity, File: pos.File, Line: pos.Line, Message: message, Fix: fix})
}

// Add records findings, each once.
func (n *Node) Add(findings ...Finding) {
	for _, f := range findings {
		if !n.reported[f] {
			n.reported[f] = true
			n.findings = append(n.findings, f)
		}
	}
}

// Faulty returns the places that have an error or a warning so far.
func (n *Node) Faulty() map[unit.Pos]bool {
	places := map[unit.Pos]bool{}
	for _, f := range n.findings {
		if f.Severity != Info {
			places[unit.Pos{File: f.File, Line: f.Line}] = true
		}
	}
	return places
}

// Read returns a file's content by its absolute path, and whether there is any.
// A file that is absent is no finding.
func (n *Node) Read(file string) ([]byte, bool) {
	data, err := host.ReadFile(n.FS, file)
	n.Unreadable(file, err)
	return data, err == nil
}

// Unreadable reports each error joined in err, unless it is nil or says that a
// file is absent. An error that names no path is taken to be about file.
func (n *Node) Unreadable(file string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			n.Unreadable(file, err)
		}
		return
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return
	}
	if problem, ok := errors.AsType[unit.Problem](err); ok {
		what, fix, _ := strings.Cut(problem.Message, ": ")
		n.Report(FileMalformed, problem.Pos, what, fix)
		return
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		file, err = "/"+host.Relative(pathErr.Path), pathErr.Err
	}
	rule, fix := FileUnreadable, "put a regular file of ordinary size in its place, or delete it"
	switch {
	case errors.Is(err, fs.ErrPermission):
		rule, fix = rule.As(Warning), "run check as root"
	case errors.Is(err, syscall.ELOOP):
		fix = "point the link at a real file, or delete it"
	}
	// Readers have their own limits and words for one file's trouble.
	if key := (Finding{Rule: rule.Name, File: file}); !n.reported[key] {
		n.reported[key] = true
		n.Report(rule, unit.Pos{File: file}, "cannot be read ("+err.Error()+"), so what depends on it was not checked", fix)
	}
}

// Units returns the index of the node's units.
func (n *Node) Units() *unit.Node {
	if n.index == nil {
		var err error
		n.index, err = unit.OpenReadable(n.FS)
		n.Unreadable(host.UnitDir, err)
	}
	return n.index
}

// Unit returns a unit with its drop-ins, or nil if it is absent, masked or unreadable.
func (n *Node) Unit(name string) *unit.Unit {
	u, loaded := n.units[name]
	if !loaded && unit.ValidName(unit.FullName(name)) {
		u, err := n.Units().Load(name)
		n.keep(name, u, err)
		return n.units[name]
	}
	return u
}

func (n *Node) keep(name string, u *unit.Unit, err error) {
	if !errors.Is(err, unit.ErrNotFound) {
		n.Unreadable(host.UnitDir+"/"+name, err)
	}
	if u != nil && u.Masked {
		u = nil
	}
	n.units[name] = u
}

// Preload reads, on all cores, units that Unit is about to be asked for.
func (n *Node) Preload(names []string) {
	const worthSharing = 4
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, loaded := n.units[name]
		return loaded || !unit.ValidName(unit.FullName(name))
	})
	if len(names) < worthSharing {
		return
	}
	index, units, errs := n.Units(), make([]*unit.Unit, len(names)), make([]error, len(names))
	var next atomic.Int64
	load := func() {
		for i := next.Add(1) - 1; i < int64(len(names)); i = next.Add(1) - 1 {
			units[i], errs[i] = index.Load(names[i])
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(names)/worthSharing+1) - 1 {
		helpers.Go(load)
	}
	load()
	helpers.Wait()
	for i, name := range names {
		n.keep(name, units[i], errs[i])
	}
}

// Services returns every service and service template that has a file.
func (n *Node) Services() []*unit.Unit {
	var services []*unit.Unit
	for _, name := range n.Units().Names() {
		if !strings.HasSuffix(name, ".service") {
			continue
		}
		if u := n.Unit(name); u != nil {
			services = append(services, u)
		}
	}
	return services
}

// Environment returns a unit's variables, and whether every file that it needs
// could be read. If not, a variable that seems unset may well be set.
func (n *Node) Environment(u *unit.Unit) (env unit.Environment, complete bool) {
	env, err := u.Environment()
	n.Unreadable(u.Path, err)
	return env, err == nil
}
