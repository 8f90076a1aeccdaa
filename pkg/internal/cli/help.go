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
	common := pflag.NewFlagSet("", pflag.ContinueOnError)
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	cmd.LocalNonPersistentFlags().VisitAll(own.AddFlag)
	cmd.Root().PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if a.kubeFlags.Lookup(flag.Name) == nil {
			common.AddFlag(flag)
		}
	})
	if cmd.Runnable() {
		section("Usage", "  "+cmd.UseLine())
	} else {
		section("Usage", "  "+cmd.CommandPath()+" COMMAND")
	}
	section("Examples", cmd.Example)
	section("Commands", commands.String())
	section("Flags", own.FlagUsagesWrapped(helpWidth))
	section("Common flags", common.FlagUsagesWrapped(helpWidth))
	fmt.Fprintf(w, "`kubectl %s options` lists the flags that work as in kubectl.\n", a.Name)
	return nil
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
