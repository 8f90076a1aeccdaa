package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// version is set by the Makefile.
var version string

const helpWidth = 110

// The titles under which help shows flags.
const (
	settingsGroup = "Settings"
	ownGroup      = "Flags"
	nodesGroup    = "Flags for many nodes"
	commonGroup   = "Common flags"
	kubectlGroup  = "Flags as in kubectl"

	groupAnnotation = "group"
)

const exitCodeHelp = `Exit codes: 0 done; 1 differences, findings or ill health; 2 refused, nothing changed;
3 failed and rolled back; 4 failed, and so did the rollback.`

func (a *app[S]) examples(lines ...string) string {
	for i, line := range lines {
		lines[i] = "  kubectl " + a.Name + " " + strings.TrimSpace(line)
	}
	return strings.Join(lines, "\n")
}

// usage is cobra's, less kubectl's many flags. A template would add 10 MB to each binary.
func (a *app[S]) usage(cmd *cobra.Command) error {
	w := cmd.OutOrStderr()
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(w, "%s:\n%s\n\n", title, strings.TrimRight(body, "\n"))
		}
	}
	var commands strings.Builder
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&commands, "  %-11s %s\n", sub.Name(), sub.Short)
		}
	}
	section("Usage", "  "+synopsis(cmd))
	section("Examples", cmd.Example)
	section("Commands", commands.String())
	for _, group := range []string{settingsGroup, ownGroup, nodesGroup, commonGroup} {
		section(group, a.flagsOf(cmd, group).FlagUsagesWrapped(helpWidth))
	}
	fmt.Fprintf(w, "`kubectl %s options` lists the flags that work as in kubectl.\n", a.Name)
	return nil
}

// synopsis puts the flags before the arguments' "--", after which they would not count.
func synopsis(cmd *cobra.Command) string {
	if !cmd.Runnable() {
		return cmd.CommandPath() + " COMMAND"
	}
	line := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	if before, after, found := strings.Cut(line, " [-- "); found {
		return before + " [flags] [-- " + after
	}
	return line + " [flags]"
}

// addHelp says what a verb does to its noun, and sorts the flags into groups.
func (in *invocation[S]) addHelp(cmd *cobra.Command) {
	cmd.Long = in.verb.short + "."
	if in.noun != nil {
		cmd.Long += "\n\n" + in.noun.Name + ": " + in.noun.Short + "."
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if _, stored := flag.Value.(recordingFlag); stored {
			_ = cmd.Flags().SetAnnotation(flag.Name, groupAnnotation, []string{settingsGroup})
		} else if in.nodes.flags != nil && in.nodes.flags.Lookup(flag.Name) != nil {
			_ = cmd.Flags().SetAnnotation(flag.Name, groupAnnotation, []string{nodesGroup})
		}
	})
}

// flagsOf returns the flags that a command's help shows under one title.
func (a *app[S]) flagsOf(cmd *cobra.Command, group string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(group, pflag.ContinueOnError)
	add := func(flag *pflag.Flag) {
		if !flag.Hidden && a.groupOf(cmd, flag) == group {
			flags.AddFlag(flag)
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return flags
}

func (a *app[S]) groupOf(cmd *cobra.Command, flag *pflag.Flag) string {
	switch {
	case a.kubeFlags.Lookup(flag.Name) == flag:
		return kubectlGroup
	case flag.Name == "help" || cmd.Root().PersistentFlags().Lookup(flag.Name) == flag:
		return commonGroup
	case flag.Annotations[groupAnnotation] != nil:
		return flag.Annotations[groupAnnotation][0]
	}
	return ownGroup
}

// helpCommand takes the place of cobra's, which has no example and exits 0 on an unknown command.
func (a *app[S]) helpCommand() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND]", Short: "Show the help of a command", Example: a.examples("help apply"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			var names []string
			if topic, rest, err := cmd.Root().Find(args); err == nil && len(rest) == 0 {
				for _, sub := range topic.Commands() {
					if sub.IsAvailableCommand() {
						names = append(names, sub.Name())
					}
				}
			}
			return offer(names, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err != nil || len(rest) > 0 {
				return fmt.Errorf("there is no command %q; `kubectl %s --help` lists them", strings.Join(args, " "), a.Name)
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

func (a *app[S]) optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "options", Short: "List the flags that work as in kubectl", Example: a.examples("options"), Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Fprint(a.streams.Out, a.kubeFlags.FlagUsagesWrapped(helpWidth)) },
	}
}

type versionInfo struct {
	GitVersion string `json:"gitVersion"`
	GoVersion  string `json:"goVersion"`
	Platform   string `json:"platform"`
}

func currentVersion() versionInfo {
	info := versionInfo{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		info.GitVersion = build.Main.Version // built by `go install`
	}
	return info
}
