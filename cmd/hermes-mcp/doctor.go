package main

import (
	"fmt"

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
			fmt.Fprintf(out, "hermes-mcp %s\n\n", status.Version)
			for _, check := range status.Checks {
				fmt.Fprintf(out, "%-8s %-14s %s\n", check.Status, check.Name, printable(check.Detail))
				if check.Fix != "" {
					fmt.Fprintf(out, "%23s Fix: %s\n", "", printable(check.Fix))
				}
			}
			if !status.OK {
				return errReported
			}
			return nil
		}),
	}
}
