package proxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/nodeprep/nodeprep/pkg/endpoints"
	"github.com/nodeprep/nodeprep/pkg/etcdproxy/internal/member"
)

// MemoryFile is the name of the file in Config.StateDir that holds a Remembered.
const MemoryFile = "members.json"

// Remembered is what the proxy keeps over a restart, by when every seed may have been replaced.
type Remembered struct {
	Cluster member.ID       `json:"cluster"`
	Seeds   []endpoints.URL `json:"seeds"`
	Members []member.Listed `json:"members"`
}

type memory struct {
	mu      sync.Mutex
	written []byte
	failed  bool
}

func (s *Server) recall() {
	if s.config.StateDir == "" {
		return
	}
	var r Remembered
	text, err := os.ReadFile(filepath.Join(s.config.StateDir, MemoryFile))
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err == nil {
		s.pool.cluster, s.pool.seeds, s.pool.listed, s.memory.written = r.Cluster, r.Seeds, r.Members, text
	} else if !errors.Is(err, fs.ErrNotExist) {
		s.log.Warn("starting from the seeds alone", "cause", err)
	}
}

func (s *Server) remember() {
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	s.pool.mu.Lock()
	text, err := json.Marshal(Remembered{Cluster: s.pool.cluster, Seeds: s.pool.seeds, Members: s.pool.listed})
	s.pool.mu.Unlock()
	if s.config.StateDir == "" || bytes.Equal(text, s.memory.written) {
		return
	}
	if err == nil {
		err = replaceFile(filepath.Join(s.config.StateDir, MemoryFile), text)
	}
	if err == nil {
		s.memory.written = text
	} else if !s.memory.failed {
		s.log.Warn("cannot remember the members", "cause", err)
	}
	s.memory.failed = err != nil
}

// replaceFile leaves the old content or the new after a power loss; either will do.
func replaceFile(path string, content []byte) error {
	f, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
