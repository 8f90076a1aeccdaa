package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodeprep/nodeprep/pkg/internal/fleet"
	"github.com/nodeprep/nodeprep/pkg/internal/lazy"
)

const (
	runFlag           = "run"
	completionTimeout = 3 * time.Second
)

// nodeFlags choose nodes, and say how to reach them.
type nodeFlags struct {
	fleet.Options
	names, binaries []string
	selector        string
	all             bool
	// undo is the run that rollback takes back.
	undo string

	flags *pflag.FlagSet
}

func (in *invocation[S]) addNodeFlags(cmd *cobra.Command) {
	if in.verb.own != nil && in.verb.name != "check" {
		return
	}
	n := &in.nodes
	n.flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	n.flags.StringSliceVar(&n.names, "nodes", nil, "work through the cluster on the nodes `A,B`, in this order")
	n.flags.StringVarP(&n.selector, "selector", "l", "", "work through the cluster on the nodes whose labels match `SELECTOR`")
	n.flags.BoolVar(&n.all, "all-nodes", false, "work through the cluster on all of its nodes")
	n.flags.BoolVar(&n.SkipNotReady, "skip-not-ready", false, "leave out the nodes that are not Ready, instead of refusing")
	n.flags.StringVar(&n.Image, "pod-image", fleet.DefaultImage, "the `IMAGE`, with busybox's tools, of the pod that carries this plugin to a node")
	n.flags.StringArrayVar(&n.binaries, "node-binary", nil, "this plugin's Linux binary `FILE`, for nodes of its architecture (repeatable)")
	if in.verb.changes() {
		n.flags.Var(&n.MaxUnavailable, "max-unavailable", "after the first node, change `N|N%` at a time")
		n.flags.BoolVar(&n.Drain, "drain", false, "drain a node first if its container runtime or kubelet has to restart")
	}
	if in.verb.name == "rollback" {
		n.flags.StringVar(&n.undo, runFlag, "", "undo the run with this `ID` on the nodes that it changed, among all or those chosen")
	}
	if in.isShared() {
		n.flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true }) // known only so as to be refused by name
	}
	cmd.Flags().AddFlagSet(n.flags)
	_ = cmd.RegisterFlagCompletionFunc("nodes", in.completeNodes)
}

func (in *invocation[S]) isShared() bool { return in.noun != nil && in.noun.Archive != nil }

// onNodes reports whether any flag speaks of the cluster's nodes. Even an empty
// --nodes does, so that an unset shell variable never turns a run on this machine.
func (in *invocation[S]) onNodes() (given bool) {
	if in.nodes.flags != nil && in.task == nil {
		in.nodes.flags.VisitAll(func(flag *pflag.Flag) { given = given || flag.Changed })
	}
	return given
}

func (in *invocation[S]) choice() (choice fleet.Choice, err error) {
	n := &in.nodes
	for _, list := range n.names {
		choice.Names = append(choice.Names, strings.Fields(list)...)
	}
	choice.Selector = strings.TrimSpace(n.selector)
	ways := len(slices.DeleteFunc([]bool{n.flags.Changed("nodes"), n.flags.Changed("selector"), n.all}, func(given bool) bool { return !given }))
	switch {
	case in.isShared():
		err = fmt.Errorf("`%s %s` runs once for all nodes: leave out the choice of nodes", in.verb.name, in.noun.Name)
	case ways > 1:
		err = errors.New("choose nodes with only one of --nodes, -l and --all-nodes")
	case ways == 0 && !n.flags.Changed(runFlag):
		var given string
		n.flags.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				given = flag.Name
			}
		})
		err = fmt.Errorf("--%s is for a run through the cluster: choose nodes with --nodes, -l or --all-nodes, or leave the flag out", given)
	case n.flags.Changed("nodes") && len(choice.Names) == 0:
		err = errors.New("--nodes names no node; for all of them, give --all-nodes")
	case n.flags.Changed("selector") && choice.Selector == "":
		err = errors.New("-l is empty; for all nodes, give --all-nodes")
	case in.root != "":
		err = errors.New("--root works on files here, and a choice of nodes on the cluster: give one or the other")
	case strings.TrimSpace(n.Image) == "":
		err = errors.New("--pod-image is empty; leave it out for " + fleet.DefaultImage)
	case in.verb.name == "rollback" && (n.undo == "" || len(in.names) > 0):
		err = fmt.Errorf("each node numbers its own revisions, so a rollback through the cluster takes --run ID and no revision; `kubectl %s history --all-nodes` lists the runs", in.Name)
	}
	return choice, err
}

// splitArgs returns the command line less what only the client needs, kubectl's credentials above all;
// and, for a shell, the flags with which a rollback would reach the same nodes on the same terms.
func (in *invocation[S]) splitArgs(cmd *cobra.Command) (onNode, route []string, err error) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	all.AddFlagSet(cmd.Flags())
	var flags []string
	err = all.ParseAll(in.args, func(flag *pflag.Flag, value string) error {
		forClient := in.kubeFlags.Lookup(flag.Name) != nil || in.nodes.flags.Lookup(flag.Name) != nil && flag.Name != runFlag
		if !forClient && flag.Name != "output" {
			flags = append(flags, "--"+flag.Name+"="+value)
		}
		switch {
		case !forClient && flag.Name != "restart", flag.Name == "token", flag.Name == "all-nodes":
		case value == flag.NoOptDefVal && value != "":
			route = append(route, "--"+flag.Name)
		default:
			route = append(route, "--"+flag.Name+"="+shellWord(value))
		}
		return nil
	})
	words := all.Args()
	if dash := all.ArgsLenAtDash(); dash >= 0 {
		return slices.Concat(words[:dash], flags, []string{"--"}, words[dash:]), route, err
	}
	return slices.Concat(words, flags), route, err
}

var plainWord = lazy.Regexp(`^[\w@%+=:,./-]+$`)

func shellWord(word string) string {
	if plainWord().MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// completeNodes offers the names that may follow those already in a list.
func (in *invocation[S]) completeNodes(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	in.timeout = min(in.timeout, completionTimeout)
	cluster, err := in.newFleet()
	if err != nil {
		return nil, directive
	}
	nodes, _ := cluster.List(cmd.Context(), "")
	before := typed[:strings.LastIndex(typed, ",")+1]
	listed := append(strings.Split(before, ","), in.nodes.names...)
	var offers []string
	for _, node := range nodes {
		if strings.HasPrefix(before+node.Name, typed) && !slices.Contains(listed, node.Name) {
			offers = append(offers, before+node.Name)
		}
	}
	return offers, directive
}
