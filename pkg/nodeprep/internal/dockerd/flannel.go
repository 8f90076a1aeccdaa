package dockerd

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/docker"
	"github.com/nodeprep/nodeprep/pkg/internal/format"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/nodeprep/internal/daemon"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

const (
	leaseFile      = "/run/flannel/subnet.env"
	subnetVariable = "FLANNEL_SUBNET"
	mtuVariable    = "FLANNEL_MTU"
)

type flannelLines struct{ unitLines, serviceLines []string }

// wantFlannel makes dockerd read flannel's lease at each start. /run is empty after
// a boot, and a flannel in a container starts after dockerd, so the unit also
// carries the last lease that was seen.
func (p *Planner) wantFlannel(d *change.Draft, placed *placement, stated []docker.Flag) (flannelLines, error) {
	ours := &docker.Config{Flags: stated}
	if ours.HasFlag("bip") {
		return flannelLines{}, errors.New("--docker-opt=--bip contradicts --network-plugin flannel, which sets the bridge's address; drop one of them with --unset")
	}
	subnet, mtu, err := p.lease(d)
	if err != nil {
		return flannelLines{}, err
	}
	lines := flannelLines{serviceLines: []string{
		fmt.Sprintf("Environment=%s=%s %s=%s", subnetVariable, subnet, mtuVariable, mtu),
		"EnvironmentFile=-" + leaseFile,
	}}
	for _, option := range [][2]string{{"bip", subnetVariable}, {"mtu", mtuVariable}} {
		if !ours.HasFlag(option[0]) {
			placed.drop(format.Key(option[0]))
			placed.last = append(placed.last, fmt.Sprintf("--%s=${%s}", option[0], option[1]))
			p.managed = append(p.managed, option[0])
		}
	}
	for _, name := range []string{"flanneld.service", "flannel.service"} {
		u, err := unit.Load(d.Now.FS(), name)
		if err == nil && !u.Masked && len(u.DockerCalls()) == 0 && !slices.Contains(u.Words("Unit", "After"), docker.Service) {
			lines.unitLines = []string{"Wants=" + name, "After=" + name}
			break
		}
	}
	return lines, nil
}

// lease returns flannel's subnet and MTU; dockerd takes "" and "0" for no value.
func (p *Planner) lease(d *change.Draft) (subnet, mtu string, err error) {
	file, err := d.Now.Read(leaseFile)
	if err != nil {
		return "", "", err
	}
	if file.Data != "" {
		return parseLease(string(file.Data))
	}
	missing := "flannel has no lease yet: " + leaseFile + " is missing or empty"
	note := lint.Finding{Rule: "flannel-no-lease", Severity: lint.Warning, Fix: "start flannel, then run `kubectl nodeprep apply` again"}
	if u, err := unit.Load(d.Now.FS(), docker.Service); err == nil {
		if env, _ := u.Environment(); env[subnetVariable].Value != "" && env[subnetVariable].Pos.File == daemon.OptionsDropIn(docker.Service) {
			note.Message = missing + ", so dockerd keeps the last one, " + env[subnetVariable].Value
			d.Note(note)
			return env[subnetVariable].Value, env[mtuVariable].Value, nil
		}
	}
	if p.facts.onHost && !p.StartsFlannel {
		return "", "", errors.New(missing + "; start flannel, then run this again")
	}
	if note.Message = missing + ", so dockerd takes it at its first start after flannel's"; !p.facts.onHost {
		note.Severity, note.Fix = lint.Info, ""
	}
	d.Note(note)
	return "", "0", nil
}

func parseLease(text string) (subnet, mtu string, err error) {
	subnet, _, err = format.Env{}.Get(text, subnetVariable)
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", leaseFile, err)
	}
	mtu, _, _ = format.Env{}.Get(text, mtuVariable)
	if (subnet == "" || mtu == "") && strings.HasPrefix(text, format.BOM) {
		return "", "", errors.New(leaseFile + ":1: systemd skips a line behind a byte order mark; save the file as UTF-8 without one")
	}
	if prefix, err := netip.ParsePrefix(subnet); err != nil || !prefix.Addr().Is4() {
		return "", "", fmt.Errorf("%s: flannel has no usable lease: %s is %q, not an address such as 10.244.1.1/24; restart flannel, then run this again", leaseFile, subnetVariable, subnet)
	}
	if n, err := strconv.ParseUint(mtu, 10, 16); err != nil || n == 0 {
		return "", "", fmt.Errorf("%s: flannel has no usable lease: %s is %q, not a number; restart flannel, then run this again", leaseFile, mtuVariable, mtu)
	}
	return subnet, mtu, nil
}
