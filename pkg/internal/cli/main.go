package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Streams are a run's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// app is one process: a plugin, the common flags and the result so far.
type app[S any] struct {
	Plugin[S]
	streams Streams
	args    []string

	output    string
	root      string
	timeout   time.Duration
	kube      kubeConfig
	kubeFlags *pflag.FlagSet

	// task is set on a node that works for a client.
	task *nodeTask
	code int
}

// Main runs a plugin's command line and returns the exit code.
func Main[S any](plugin Plugin[S], args []string, streams Streams) int {
	// A signal, or an ssh connection that drops, must not end the process between two writes.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	a := &app[S]{Plugin: plugin, streams: streams, args: args}
	a.execute(ctx)
	return a.code
}

func (a *app[S]) execute(ctx context.Context) {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, a.args...))
	if cmd, err := root.ExecuteContextC(ctx); err != nil {
		a.output = outputIn(a.args) // parsing may have stopped before -o
		if !cmd.HasParent() {
			err = a.explainOrder(err)
		}
		a.finish(Result{}, fmt.Errorf("%w\nsee `%s --help`", err, cmd.CommandPath()))
	}
}

func (a *app[S]) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-" + a.Name,
		Short:         a.Short,
		Long:          a.Short + ".\n\n" + exitCodeHelp,
		Example:       a.examples("diff "+a.Example, "apply "+a.Example, "rollback"),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl " + a.Name},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.streams.In)
	root.SetOut(a.streams.Out)
	root.SetErr(a.streams.Err)
	root.SetUsageFunc(a.usage)
	root.SetFlagErrorFunc(explainFlag)

	flags := root.PersistentFlags()
	flags.StringVarP(&a.output, "output", "o", "text", "output `FORMAT`: text, json or yaml")
	flags.StringVar(&a.root, "root", "", "work on the files in `DIR`, an image or a copy of a node, and on nothing that runs")
	flags.DurationVar(&a.timeout, "timeout", 2*time.Minute, "the longest wait for the lock, for a service, or for a check")
	a.kubeFlags = a.kube.flags()
	flags.AddFlagSet(a.kubeFlags)

	for _, v := range a.verbs() {
		root.AddCommand(a.verbCommand(v))
	}
	for _, c := range a.Commands {
		root.AddCommand(a.verbCommand(a.ownVerb(c)))
	}
	root.AddCommand(a.optionsCommand(), a.completionCommand(), a.nodeCommand(), a.describeCommand())
	root.SetHelpCommand(a.helpCommand())
	a.completeCommonFlags(root)
	return root
}

// verb is a command that goes through the shared path.
type verb[S any] struct {
	name, short string
	examples    []string
	// options says whether it takes settings flags and -f; entries, whether it takes nouns that name entries.
	options, entries bool
	// own replaces the plugin's settings flags, and rules out nouns.
	own     *Command[S]
	maxArgs int
	flags   func(*invocation[S], *pflag.FlagSet)
	run     func(*invocation[S], context.Context) (Result, error)
}

func (a *app[S]) verbCommand(v verb[S]) *cobra.Command {
	cmd := a.command(v, nil)
	for i := range a.Nouns {
		if noun := &a.Nouns[i]; v.own == nil && (v.entries || noun.Archive != nil) {
			cmd.AddCommand(a.command(v, noun))
		}
	}
	return cmd
}

func (a *app[S]) command(v verb[S], noun *Noun[S]) *cobra.Command {
	in := &invocation[S]{app: a, verb: v, noun: noun}
	cmd := &cobra.Command{Use: v.name, Short: v.short, Example: a.examples(v.examples...), Args: in.takeArgs}
	if v.maxArgs > 0 {
		cmd.Use += " [REVISION]"
	}
	if noun != nil {
		args, example := noun.Args, noun.Example
		if !v.options {
			args, _, _ = strings.Cut(args, " ")
			example, _, _ = strings.Cut(" "+example, " -")
		}
		cmd.Use, cmd.Short = strings.TrimSpace(noun.Name+" "+args), noun.Short
		cmd.Example = a.examples(strings.Join([]string{v.name, noun.Name, strings.TrimSpace(example)}, " "))
	}
	if v.options {
		in.addSettingsFlags(cmd.Flags())
	}
	if v.flags != nil {
		v.flags(in, cmd.Flags())
	}
	in.addNodeFlags(cmd)
	in.addHelp(cmd)
	in.addCompletion(cmd)
	cmd.Run = func(cmd *cobra.Command, _ []string) {
		err := in.checkCommonFlags()
		if err == nil && in.onNodes() {
			in.runOnNodes(cmd)
			return
		}
		var result Result
		if err == nil {
			result, err = v.run(in, cmd.Context())
		}
		in.addInventoryFindings(&result)
		in.close()
		a.finish(result, err)
	}
	return cmd
}

func (in *invocation[S]) checkCommonFlags() error {
	outputs := []string{"text", "json", "yaml"}
	if in.verb.own != nil {
		outputs = append(outputs, in.verb.own.Outputs...)
	}
	switch {
	case !slices.Contains(outputs, in.output):
		return fmt.Errorf("-o %q is not one of %s", in.output, strings.Join(outputs, ", "))
	case in.timeout <= 0:
		return errors.New("--timeout must be more than zero, such as 30s")
	}
	// These pick a cluster, which a local run would silently ignore.
	for _, name := range []string{"context", "cluster", "server"} {
		if in.kubeFlags.Changed(name) && in.Remote == nil && !in.onNodes() {
			return fmt.Errorf("--%s picks a cluster, but this run would work on this machine: choose nodes with --nodes, -l or --all-nodes, or leave the flag out", name)
		}
	}
	return nil
}

// outputIn finds -o in a command line that did not parse.
func outputIn(args []string) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	output := flags.StringP("output", "o", "text", "")
	_ = flags.Parse(args)
	return *output
}

// unlessInterrupted lets a signal end work that only reads, and takes no context.
func unlessInterrupted[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, errors.New("interrupted")
	}
}
