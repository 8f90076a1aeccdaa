package services

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/secret"
	"github.com/nodeprep/nodeprep/pkg/internal/service"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

// containers returns what the service runs, in the order of their start.
func (s *Service) containers(name, dockerBinDir string) ([]unit.Container, error) {
	if s == nil || s.Image == "" && s.Preset == "" {
		return nil, errors.New("give it an --image or a --preset")
	}
	if strings.HasSuffix(name, ".service") {
		return nil, errors.New("leave .service out of its name")
	}
	for _, arg := range s.DockerArgs {
		if masked := secret.Mask(arg); masked != arg {
			return nil, fmt.Errorf("any user could read --docker-arg=%s in the unit: give a secret with --env or --env-file", masked)
		}
	}
	p, isPreset := presets(name)[s.Preset]
	c := p.Container
	var err error
	if c.Limits, err = service.ParseLimits(string(cmp.Or(s.Memory, p.memory)), string(cmp.Or(s.CPU, p.cpu))); err != nil {
		return nil, err
	}
	c.Name, c.Image = name, cmp.Or(s.Image, c.Image)
	if dockerBinDir != "" {
		c.Docker = path.Join(dockerBinDir, "docker")
	}
	c.HostNetwork, c.Privileged = *cmp.Or(s.HostNetwork, &isPreset), *cmp.Or(s.Privileged, &c.Privileged)

	c.Volumes = slices.DeleteFunc(c.Volumes, func(volume string) bool {
		return slices.ContainsFunc(s.Volumes, func(own string) bool { return mountPoint(own) == mountPoint(volume) })
	})
	c.Volumes, c.EnvFiles, c.RunArgs = append(c.Volumes, s.Volumes...), s.EnvFiles, append(c.RunArgs, s.DockerArgs...)

	env := map[string]string{}
	if s.Preset == "weave" {
		env["EXEC_IMAGE"] = weaveExecImage(c.Image)
	}
	maps.Copy(env, c.Env)
	if s.Preset == "etcd" && slices.ContainsFunc(s.Command, func(arg string) bool { return strings.Contains(arg, "-data-dir") }) {
		delete(env, "ETCD_DATA_DIR") // etcd refuses a variable that a flag repeats
	}
	maps.Copy(env, s.Env)
	c.Env = env

	if isPreset {
		c.Wants = append(c.Wants, networkOnline)
	}
	for _, wanted := range s.Wants {
		c.Wants = append(c.Wants, unit.FullName(wanted))
	}
	if len(s.Command) == 0 || strings.HasPrefix(s.Command[0], "-") || p.keepsCommand {
		c.Command = append(c.Command, s.Command...)
	} else {
		c.Command = s.Command
	}
	if p.jobs == nil {
		return []unit.Container{c}, nil
	}
	before, after := p.jobs(c)
	return []unit.Container{before, c, after}, nil
}

// Validate checks every service, and that no two need the same unit.
func (all Settings) Validate() error {
	var faults []error
	owners := map[string]string{}
	for _, name := range all.names() {
		containers, err := all[name].containers(name, "/usr/bin")
		for _, c := range containers {
			if _, err = c.Files(); err == nil && owners[c.Name] != "" {
				err = fmt.Errorf("%s belongs to the service %s", c.UnitName(), owners[c.Name])
			}
			if owners[c.Name] = name; err != nil {
				break
			}
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("service %q: %w", name, err))
		}
	}
	return errors.Join(faults...)
}
