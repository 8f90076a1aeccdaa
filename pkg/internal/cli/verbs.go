package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/pflag"
)

func (a *app[S]) verbs() []verb[S] {
	verbs := []verb[S]{{
		name: "diff", short: "Show what apply would change, and which reloads and restarts that takes",
		examples: []string{"diff " + a.Example, "diff    # has anything drifted from the stored settings?"},
		options:  true, entries: true, flags: (*invocation[S]).addChangeFlags, run: (*invocation[S]).apply,
	}, {
		name: "apply", short: "Make the change, verify it, and undo it if that fails",
		examples: []string{"apply " + a.Example, "apply -f node.yaml"},
		options:  true, entries: true, flags: (*invocation[S]).addChangeFlags, run: (*invocation[S]).apply,
	}, {
		name: "rollback", short: "Return to an earlier revision, by default the one before",
		examples: []string{"rollback", "rollback 3 --dry-run"},
		maxArgs:  1, flags: (*invocation[S]).addChangeFlags, run: (*invocation[S]).rollback,
	}, {
		name: "remove", short: "Take out all that this plugin put in, and restore what it replaced",
		examples: []string{"remove --dry-run", "remove"},
		entries:  true, flags: (*invocation[S]).addChangeFlags, run: (*invocation[S]).remove,
	}, {
		name: "status", short: "Show live health, pending restarts and drift",
		examples: []string{"status"}, flags: (*invocation[S]).addSteerFlags, run: (*invocation[S]).status,
	}, {
		name: "settings", short: "Print the stored settings, as a file that -f takes",
		examples: []string{"settings > node.yaml"}, run: (*invocation[S]).showSettings,
	}, {
		name: "history", short: "List the revisions that rollback can return to",
		examples: []string{"history"}, run: (*invocation[S]).history,
	}, {
		name: "version", short: "Print this plugin's version",
		examples: []string{"version"}, own: &Command[S]{}, run: (*invocation[S]).showVersion,
	}}
	if a.Lint != nil || a.Inventory.Missing != nil {
		verbs = append(verbs, a.checkVerb())
	}
	return verbs
}

func (in *invocation[S]) addChangeFlags(flags *pflag.FlagSet) {
	flags.Var(&in.restart, "restart", "restart `POLICY`: safe (the default) refuses to stop a container, force goes ahead, "+
		"never only writes and reloads; giving safe or force also performs a pending restart")
	if in.verb.name != "diff" {
		flags.VarPF(&in.dryRun, "dry-run", "", "only print the change").NoOptDefVal = "true"
	}
	if in.verb.name == "remove" {
		flags.BoolVar(&in.keepFiles, "keep-files", false, "leave the node as it is, and only stop managing it")
	}
	in.addSteerFlags(flags)
}

func (in *invocation[S]) addSteerFlags(flags *pflag.FlagSet) {
	if in.Steer != nil {
		in.Steer(in.verb.name, flags)
	}
}

func (a *app[S]) ownVerb(c Command[S]) verb[S] {
	return verb[S]{
		name: c.Name, short: c.Short, examples: []string{c.Name + " " + c.Example}, options: c.Options != nil, own: &c,
		flags: func(_ *invocation[S], flags *pflag.FlagSet) {
			if c.Flags != nil {
				c.Flags(flags)
			}
		},
		run: (*invocation[S]).runOwn,
	}
}

func (in *invocation[S]) runOwn(ctx context.Context) (Result, error) {
	file, err := in.readSettings(ctx)
	if err != nil {
		return Result{}, err
	}
	if !in.verb.options {
		err = in.openNode()
	} else if err = in.openIfReadable(ctx); err == nil {
		err = in.wantGiven(file)
	}
	if err != nil {
		return Result{}, err
	}
	return in.verb.own.Run(ctx, in.run)
}

func (in *invocation[S]) showVersion(context.Context) (Result, error) {
	info := currentVersion()
	return Result{
		Fields: struct {
			ClientVersion versionInfo `json:"clientVersion"`
		}{info},
		Text: func(w io.Writer) { fmt.Fprintf(w, "Client Version: %s\n", info.GitVersion) },
	}, nil
}
