package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

var (
	unknownOption  = lint.Rule{Name: "kubelet-unknown-option", Severity: lint.Error}
	invalidValue   = lint.Rule{Name: "kubelet-invalid-value", Severity: lint.Error}
	conflict       = lint.Rule{Name: "kubelet-conflict", Severity: lint.Error}
	settingIgnored = lint.Rule{Name: "kubelet-setting-ignored", Severity: lint.Warning}
)

// Rules are those that Kubelet.Check reports.
func Rules() []lint.Rule { return []lint.Rule{unknownOption, invalidValue, conflict, settingIgnored} }

const exits = "the kubelet exits at start: "

// Check reports the configuration's faults to its node.
func (k *Kubelet) Check() {
	if !k.Installed() {
		return
	}
	k.checkFlags()
	k.checkFields()
	k.checkValues()
	k.checkUnreadFiles()
	if k.complete {
		k.checkCombinations()
	}
}

func (k *Kubelet) checkFlags() {
	// The flag before may take this word as its value.
	awaited := false
	for _, arg := range k.command.Args("kubelet") {
		flag, _, joined := strings.Cut(arg.Value, "=")
		name := strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-")
		takesValue, current := known().flags[name]
		switch {
		case !strings.HasPrefix(flag, "-") && !awaited && arg.Value != "" && k.command.Complete:
			k.node.Report(unknownOption, arg.Pos, fmt.Sprintf("%s%q is no flag", exits, arg.Value), "write each flag as --NAME=VALUE, with no space in it")
		case !strings.HasPrefix(flag, "--"):
		case known().lostFlags[name] > 0:
			k.reportLost(arg.Pos, "the flag "+flag, known().lostFlags[name])
		case !current:
			// Other releases and vendors' builds have further flags, so only a slip is certain.
			if meant := lint.Nearest(name, slices.Sorted(maps.Keys(known().flags))); meant != "" {
				k.node.Report(unknownOption, arg.Pos, exits+"it has no flag "+flag, "write --"+meant)
			}
		}
		awaited = strings.HasPrefix(flag, "-") && !joined && (takesValue || !current)
	}
}

func (k *Kubelet) reportLost(pos unit.Pos, what string, minor uint) {
	switch v := k.Version(); {
	case v == nil:
		k.node.Report(unknownOption.As(lint.Info), pos, fmt.Sprintf("kubelet 1.%d and later exit at start: %s was removed", minor, what), "delete it before an upgrade")
	case v.Minor() >= minor:
		k.node.Report(unknownOption, pos, fmt.Sprintf("kubelet %s exits at start: %s was removed", v, what), "delete it")
	}
}

func (k *Kubelet) checkFields() {
	for fields := k.fields; len(fields) > 0; {
		file, seen := fields[0].pos.File, map[string]field{}
		for ; len(fields) > 0 && fields[0].pos.File == file; fields = fields[1:] {
			f := fields[0]
			if first, repeated := seen[f.name]; repeated && (first.arg().Value != f.arg().Value || f.value.Kind == yaml.MappingNode) {
				k.node.Report(settingIgnored, f.pos, fmt.Sprintf("%s is given twice, and the kubelet drops the value on line %d", f.name, first.pos.Line), "keep one")
			}
			seen[f.name] = f
			k.checkField(f)
		}
		if kind := seen["kind"]; kind.value == nil || kind.value.Value != "KubeletConfiguration" || seen["apiVersion"].value == nil {
			k.node.Report(invalidValue, cmp.Or(kind.pos, unit.Pos{File: file, Line: 1}), exits+"the file does not say that it is a KubeletConfiguration",
				"begin it with apiVersion: kubelet.config.k8s.io/v1beta1 and kind: KubeletConfiguration")
		}
	}
}

func (k *Kubelet) checkField(f field) {
	kind, current := known().fields[f.name]
	if !current {
		if meant := lint.Nearest(strings.ReplaceAll(f.name, "-", ""), slices.Sorted(maps.Keys(known().fields))); meant != "" {
			k.node.Report(settingIgnored, f.pos, "the kubelet has no field "+f.name+", and ignores it", "write "+meant)
		}
		return
	}
	if misfit, found := kind.misfit(f); found {
		k.node.Report(invalidValue, misfit.pos, exits+"it cannot use the value of "+misfit.name, "make "+f.name+" "+string(kind))
	}
}

// misfit returns the field, or its member, whose value is not of this kind.
func (k kind) misfit(f field) (field, bool) {
	_, isSwitch := f.switched()
	tag, fits := f.value.ShortTag(), false
	switch k {
	case aString:
		fits = tag == "!!str" && !isSwitch
	case aSwitch:
		fits = isSwitch
	case aNumber:
		fits = tag == "!!int" || tag == "!!float"
	case aDuration:
		_, err := time.ParseDuration(f.value.Value)
		fits = tag == "!!str" && err == nil
	case aList:
		fits = f.value.Kind == yaml.SequenceNode
	case aMapping, stringMap, switchMap:
		fits = f.value.Kind == yaml.MappingNode
	}
	if inner, typed := map[kind]kind{stringMap: aString, switchMap: aSwitch}[k]; typed {
		for _, member := range f.members() {
			if _, found := inner.misfit(member); found && member.name != "<<" {
				return member, true
			}
		}
	}
	return f, !fits && !f.isNull()
}

// checkUnreadFiles finds flags in the file that the packages of the other family of distributions read.
func (k *Kubelet) checkUnreadFiles() {
	files := []string{"/etc/default/kubelet", "/etc/sysconfig/kubelet"}
	reads := func(file string) bool {
		return slices.ContainsFunc(k.command.Unit.EnvironmentFiles(), func(f unit.EnvironmentFile) bool { return f.Path == file })
	}
	for i, file := range files {
		if reads(file) || !reads(files[1-i]) {
			continue
		}
		data, _ := k.node.Read(file)
		env, _ := k.node.Environment(k.command.Unit)
		for _, v := range unit.ParseEnvFile(file, data) {
			if strings.HasPrefix(v.Value, "-") && v.Value != env[v.Name].Value {
				k.node.Report(settingIgnored, v.Pos, v.Name+" has no effect: kubelet.service does not read this file", "move it to "+files[1-i])
			}
		}
	}
}
