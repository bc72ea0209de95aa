package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
)

func companionCommand(s *settings) *cobra.Command {
	action := func(name, short string, change func(hermeshome.Home) (bool, error), changed, unchanged string) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: short, Args: cobra.NoArgs,
			RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
				if s.demo {
					return errors.New("the demo has no gateway. Run without --demo")
				}
				home := a.Gateway.HookHome()
				didChange, err := change(home)
				if err != nil {
					return err
				}
				restart, report := "hermes gateway restart", unchanged
				if didChange {
					report = changed
				}
				if len(home.Profiles()) > 1 {
					restart = "hermes -p " + home.Profile + " gateway restart"
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), report, printable(companion.Dir(home)), restart)
				return err
			}),
		}
	}
	cmd := &cobra.Command{
		Use:   "companion",
		Short: "Install or remove the gateway hook for approvals and fast sends",
		Long: "The companion is one Python file that the Hermes gateway loads as a hook.\n" +
			"It lets hermes-mcp see and answer chat approvals, and send through the live adapters.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		action("install", "Install or update the hook", companion.Install,
			"Installed %s.\nRestart the gateway to load it: %s\n",
			"%s is up to date.\nIf `hermes-mcp doctor` does not see it, restart the gateway: %s\n"),
		action("remove", "Remove the hook", companion.Remove,
			"Removed %s.\nRestart the gateway to unload it: %s\n",
			"%s is not installed.\nIf a gateway still has it loaded, restart that: %s\n"),
	)
	return cmd
}
