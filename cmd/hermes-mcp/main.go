// Command hermes-mcp gives MCP clients a person's Hermes Agent.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// version is set by the linker for release builds.
var version string

// errReported ends a command that has already said what went wrong.
var errReported = errors.New("already reported")

func main() {
	// A client that goes away must end us through a failed write, with cleanup.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		if !errors.Is(err, errReported) {
			printError(err)
		}
		os.Exit(1)
	}
}

func printError(err error) {
	text := "hermes-mcp: " + err.Error()
	if strings.HasPrefix(err.Error(), "unknown command") { // cobra's, which has no type
		text += "\nSee `hermes-mcp --help`."
	}
	for line := range strings.Lines(text) {
		if line = printable(line); line != "" {
			fmt.Fprintln(os.Stderr, line)
		}
	}
}

func newRootCommand() *cobra.Command {
	settings := &settings{}
	root := &cobra.Command{
		Use:   "hermes-mcp",
		Short: "An MCP server for Hermes Agent",
		Long: "hermes-mcp gives MCP clients your Hermes Agent: its chats, approvals, agent and kanban board.\n\n" +
			"Start with `hermes-mcp doctor`, then `hermes-mcp config claude-code`.\n" +
			"Each flag can also be set as HERMES_MCP_<FLAG>, such as HERMES_MCP_READ_ONLY=1.",
		Version:           currentVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return settings.loadEnvironment(cmd) },
	}
	// No cobra template is set: text/template would keep every method in the
	// binary, and so in memory.
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w. See `%s --help`", err, cmd.CommandPath())
	})
	root.SetHelpFunc(withoutClutter(root.HelpFunc()))
	settings.root = root
	settings.register(root.PersistentFlags())
	root.AddCommand(
		serveCommand(settings), startCommand(settings), callCommand(settings), tailCommand(settings),
		doctorCommand(settings), configCommand(settings), companionCommand(settings), backendCommand(settings), versionCommand(),
	)
	return root
}

// sharedFlagsOf names the shared flags that matter to each command that offers no tools.
var sharedFlagsOf = map[string]string{
	"version": "", "completion": "", "companion": "home profile env-file",
	"kanban-backend": "home profile hermes-bin env-file verbose demo",
	"tail":           "home profile toolsets allow-chat deny-chat env-file verbose demo",
}

// withoutClutter leaves out of a command's help the shared flags that it accepts but
// has no use for, and the "[=true|false]" that pflag prints after a value that says it is a switch.
func withoutClutter(help func(*cobra.Command, []string)) func(*cobra.Command, []string) {
	return func(cmd *cobra.Command, args []string) {
		for named := cmd; named.HasParent(); named = named.Parent() {
			if useful, ok := sharedFlagsOf[named.Name()]; ok {
				cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = !slices.Contains(strings.Fields(useful), flag.Name) })
			}
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "bool" {
				flag.Value = struct{ pflag.Value }{flag.Value}
			}
		})
		help(cmd, args)
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "hermes-mcp", currentVersion())
			return err
		},
	}
}

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return strings.TrimPrefix(info.Main.Version, "v")
	}
	return "devel"
}
