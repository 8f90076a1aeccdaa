package cli

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeprep/nodeprep/pkg/internal/change"
	"github.com/nodeprep/nodeprep/pkg/internal/host"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
	"github.com/nodeprep/nodeprep/pkg/unit"
)

const outputsAnnotation = "outputs"

// completeCommonFlags covers the flags that every command inherits.
func (a *app[S]) completeCommonFlags(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	fromKubeconfig := func(names func(api.Config) []string) cobra.CompletionFunc {
		return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			config, _ := a.kubeconfig().RawConfig()
			return offer(names(config), typed)
		}
	}
	for name, complete := range map[string]cobra.CompletionFunc{
		"output": func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return offer(append([]string{"text", "json", "yaml"}, strings.Fields(cmd.Annotations[outputsAnnotation])...), typed)
		},
		"context": fromKubeconfig(func(c api.Config) []string { return slices.Sorted(maps.Keys(c.Contexts)) }),
		"cluster": fromKubeconfig(func(c api.Config) []string { return slices.Sorted(maps.Keys(c.Clusters)) }),
		"user":    fromKubeconfig(func(c api.Config) []string { return slices.Sorted(maps.Keys(c.AuthInfos)) }),

		"root": completeFolders, "cache-dir": completeFolders,
		"kubeconfig": completeFiles, "certificate-authority": completeFiles, "client-certificate": completeFiles, "client-key": completeFiles,
	} {
		_ = root.RegisterFlagCompletionFunc(name, complete)
	}
}

// addCompletion covers a command's arguments, and those of its flags that have no completion yet.
func (in *invocation[S]) addCompletion(cmd *cobra.Command) {
	if in.verb.own != nil {
		cmd.Annotations = map[string]string{outputsAnnotation: strings.Join(in.verb.own.Outputs, " ")}
	}
	cmd.ValidArgsFunction = in.completeArgs
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		// cobra offers a flag for a second time only if its type has such a name.
		if recording, ok := flag.Value.(recordingFlag); ok && strings.HasSuffix(flag.Usage, "(repeatable)") {
			recording.kind = "stringArray"
			flag.Value = recording
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			switch value, _ := pflag.UnquoteUsage(flag); value {
			case "FILE", "PATH", "INVENTORY":
				return completeFiles(cmd, args, typed)
			case "DIR":
				return completeFolders(cmd, args, typed)
			}
			return offer(in.valuesOf(flag), typed)
		})
	})
}

func (in *invocation[S]) valuesOf(flag *pflag.Flag) (values []string) {
	switch value, _ := pflag.UnquoteUsage(flag); {
	case flag.Name == "restart":
		return []string{string(change.RestartSafe), string(change.RestartForce), string(change.RestartNever)}
	case flag.Name == unsetFlag:
		for _, option := range in.options("") {
			values = append(values, option.Name)
		}
		return values
	case value == "RULE":
		return ruleNames(in.Lint)
	case value == "UNIT":
		return in.unitNames()
	case flag.NoOptDefVal == "true":
		return []string{"true", "false"}
	}
	for _, option := range in.options("") {
		if option.Name == flag.Name && option.Choices != nil && option.Choices() != nil {
			return option.Choices()
		}
	}
	return listedIn(flag.Usage) // for the flags that parse their own values
}

// listedIn returns the values that a flag's help lists: as `a|b`, or as "a, b or c" after a colon.
func listedIn(usage string) []string {
	if match := regexp.MustCompile("`([a-z0-9-]+(?:\\|[a-z0-9-]+)+)`").FindStringSubmatch(usage); match != nil {
		return strings.Split(match[1], "|")
	}
	if match := regexp.MustCompile(`: ([\w-]+(?:(?:, | or )[\w-]+)+)(?:$|;| \(|, or )`).FindStringSubmatch(usage); match != nil {
		return strings.Split(strings.ReplaceAll(match[1], " or ", ", "), ", ")
	}
	return nil
}

func ruleNames(suite lint.Suite) (names []string) {
	for _, rule := range suite.Rules() {
		names = append(names, rule.Name)
	}
	return names
}

func (in *invocation[S]) completeArgs(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	switch {
	case in.isShared(): // its history is in a datastore, too far for a key press
	case in.namesEntries() && (len(args) == 0 || strings.HasPrefix(in.noun.Args, "NAME...")):
		names = slices.DeleteFunc(in.entryNames(cmd.Context()), func(name string) bool {
			return slices.ContainsFunc(args, func(arg string) bool { return in.entryName(arg) == name })
		})
	case len(args) < in.verb.maxArgs:
		names = in.revisionNames(cmd.Context())
	}
	return offer(names, typed)
}

// entryNames returns the stored entries and, where one may be added, the node's other units.
func (in *invocation[S]) entryNames(ctx context.Context) (names []string) {
	if in.verb.options && in.noun.Name == "unit" {
		names = in.unitNames()
	}
	defer in.close()
	if !in.onNodes() && in.openIfReadable(ctx) == nil {
		names = append(names, in.noun.Names(in.run.Stored)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (in *invocation[S]) revisionNames(ctx context.Context) (names []string) {
	defer in.close()
	if in.onNodes() || in.openIfReadable(ctx) != nil {
		return nil
	}
	for _, revision := range in.engine.History() {
		names = append(names, cobra.CompletionWithDesc(strconv.Itoa(revision.Number), revision.Cause))
	}
	return names
}

// unitNames returns the node's units. This machine's say nothing about the cluster's nodes.
func (in *invocation[S]) unitNames() []string {
	if in.onNodes() {
		return nil
	}
	node, err := host.Open(in.root)
	if err != nil {
		return nil
	}
	defer node.Close()
	units, _ := unit.OpenReadable(node.Files)
	return units.Names()
}

func offer(values []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(values, func(value string) bool { return !strings.HasPrefix(value, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func completeFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func completeFolders(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}
