package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/tools"
)

func doctorCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up and print the fix for each failure",
		Long: "Check the set-up and print the fix for each failure. The exit status is 1 if a check fails.\n" +
			"`hermes-mcp call hermes_status` gives the same as JSON.",
		Args: cobra.NoArgs,
		RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
			status, out := tools.Diagnose(cmd.Context(), a.Backends), cmd.OutOrStdout()
			printStatus(out, status)
			if !status.OK {
				return errReported
			}
			return nil
		}),
	}
}

func printStatus(out io.Writer, status tools.Status) {
	const margin = 24
	s, styles := screenOf(out), map[tools.Health]style{tools.OK: green, tools.Limited: yellow, tools.Failed: red}
	fmt.Fprintf(out, "hermes-mcp %s\n\n", status.Version)
	counts, fixes := map[tools.Health]int{}, map[string]bool{"": true}
	for _, check := range status.Checks {
		counts[check.Status]++
		grade := s.paint(styles[check.Status], string(check.Status)) + strings.Repeat(" ", 8-len(check.Status))
		fmt.Fprintf(out, "%s %-14s %s\n", grade, check.Name, s.wrap(check.Detail, margin))
		if !fixes[check.Fix] {
			fixes[check.Fix] = true
			fmt.Fprintf(out, "%*s%s %s\n", margin, "", s.paint(bold, "Fix:"), s.wrap(check.Fix, margin+len("Fix: ")))
		}
	}
	switch {
	case counts[tools.Failed] > 0:
		fmt.Fprintln(out, "\nFix what failed, then run `hermes-mcp doctor` again.")
	case counts[tools.Limited] > 0:
		fmt.Fprintln(out, "\nAll but the limited parts work. To connect a client, see `hermes-mcp config --help`.")
	default:
		fmt.Fprintln(out, "\nEverything works. To connect a client, see `hermes-mcp config --help`.")
	}
}
