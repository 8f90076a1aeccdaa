package cli

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodeprep/nodeprep/internal/manual"
	"github.com/nodeprep/nodeprep/pkg/internal/settings"
)

// describeCommand is the source of the command reference, the man pages and the settings file's schema.
func (a *app[S]) describeCommand() *cobra.Command {
	return &cobra.Command{
		Use: manual.DescribeCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			schema, err := json.Marshal(settings.SchemaOf[S](a.Kind, a.describeKey))
			if err != nil {
				return err
			}
			return json.NewEncoder(a.streams.Out).Encode(manual.Plugin{
				Name: a.Name, Kind: a.Kind, Schema: schema,
				Commands: a.describeTree(cmd.Root()), Shared: a.describeFlags(cmd.Root(), commonGroup, kubectlGroup),
			})
		},
	}
}

func (a *app[S]) describeTree(cmd *cobra.Command) []manual.Command {
	command := manual.Command{
		Path: cmd.CommandPath(), Synopsis: synopsis(cmd), Short: cmd.Short, Long: cmp.Or(cmd.Long, cmd.Short+"."),
		Groups: a.describeFlags(cmd, settingsGroup, ownGroup, nodesGroup),
	}
	for example := range strings.Lines(cmd.Example) {
		command.Examples = append(command.Examples, strings.TrimSpace(example))
	}
	commands := []manual.Command{command}
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			commands = append(commands, a.describeTree(sub)...)
		}
	}
	return commands
}

func (a *app[S]) describeFlags(cmd *cobra.Command, titles ...string) (groups []manual.Group) {
	for _, title := range titles {
		group := manual.Group{Title: title}
		a.flagsOf(cmd, title).VisitAll(func(flag *pflag.Flag) {
			described := manual.Flag{Name: flag.Name, Shorthand: flag.Shorthand}
			described.Value, described.Usage = pflag.UnquoteUsage(flag)
			if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
				described.Default = flag.DefValue
			}
			group.Flags = append(group.Flags, described)
		})
		if group.Flags != nil {
			groups = append(groups, group)
		}
	}
	return groups
}

// describeKey explains a key of the settings file with the help of the noun or flag that has its name.
func (a *app[S]) describeKey(path []string) string {
	options, names := a.Options, []string{stem(path[len(path)-1])}
	if i := slices.IndexFunc(a.Nouns, func(n Noun[S]) bool { return stem(n.Name) == stem(path[0]) }); i >= 0 {
		if len(path) == 1 {
			return "As `apply " + a.Nouns[i].Name + "`: " + a.Nouns[i].Short
		}
		options = a.Nouns[i].Options("")
	}
	if len(path) > 1 { // cluster.as is --cluster-as
		names = append(names, stem(path[len(path)-2])+names[0])
	}
	for _, option := range options {
		if slices.Contains(names, stem(option.Name)) {
			return "As --" + option.Name + ": " + strings.TrimSuffix(option.Usage, " (repeatable)")
		}
	}
	return ""
}

// stem is what registryMirrors and registry-mirror have in common.
func stem(name string) string {
	name = strings.ToLower(strings.ReplaceAll(name, "-", ""))
	if singular, ok := strings.CutSuffix(name, "ies"); ok {
		return singular + "y"
	}
	return strings.TrimSuffix(name, "s")
}
