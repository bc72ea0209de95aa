package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/pretty"

	"github.com/hermes-mcp/hermes-mcp/tools"
)

func callCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call TOOL [key=value…]",
		Short: "Run one tool and print its JSON",
		Long: "Run one tool and print its JSON. The exit status is 1 if the tool fails.\n" +
			"Repeat a key to make a list. Without TOOL, list the tools; `call TOOL --help` shows its arguments.",
		Example: "  hermes-mcp call messages_search since=today\n  hermes-mcp call messages_search query='spare key' since=30d",
		RunE: withApp(s, func(cmd *cobra.Command, a *app, args []string) error {
			if len(args) == 0 {
				for _, tool := range a.registry.Tools(cmd.Context()) {
					summary, _, _ := strings.Cut(cmp.Or(tool.Title, tool.Description), ". ")
					fmt.Fprintf(cmd.OutOrStdout(), "%-22s %s\n", tool.Name, strings.TrimSuffix(summary, "."))
				}
				return nil
			}
			arguments, err := parseAssignments(args[1:])
			if err != nil {
				return err
			}
			result, err := a.registry.Call(cmd.Context(), args[0], arguments)
			if err != nil {
				return err
			}
			if err := printResult(cmd.OutOrStdout(), result.Text); err != nil {
				return err
			}
			if a.Executor != nil { // a submitted task would end with us
				a.Executor.Wait(cmd.Context())
			}
			if result.IsError {
				return errReported
			}
			return nil
		}),
	}
	generalHelp := cmd.HelpFunc()
	cmd.SetHelpFunc(func(cmd *cobra.Command, words []string) {
		if help := tools.Help(cmd.Flags().Arg(0), s.toolsets); help != "" {
			fmt.Fprint(cmd.OutOrStdout(), help)
		} else {
			generalHelp(cmd, words)
		}
	})
	return cmd
}

// printResult indents the JSON for a terminal; a pipe gets one line.
func printResult(out io.Writer, result string) (err error) {
	text := []byte(printableJSON(result) + "\n")
	if s := screenOf(out); s.width > 0 {
		text = pretty.PrettyOptions(text, &pretty.Options{Width: s.width, Indent: "  "})
	}
	_, err = out.Write(text)
	return err
}

// parseAssignments keeps every value a string; the tool's adapter converts it.
func parseAssignments(assignments []string) (json.RawMessage, error) {
	arguments := map[string]any{}
	for _, assignment := range assignments {
		key, value, ok := strings.Cut(assignment, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not key=value. Quote a value that has spaces: query='two words'", assignment)
		}
		switch earlier := arguments[key].(type) {
		case nil:
			arguments[key] = value
		case string:
			arguments[key] = []string{earlier, value}
		case []string:
			arguments[key] = append(earlier, value)
		}
	}
	return json.Marshal(arguments)
}
