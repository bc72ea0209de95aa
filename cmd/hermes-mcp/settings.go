package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/opencode"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// settings are the flags that every command shares.
type settings struct {
	home, profile, hermesBin, envFile string
	approvalRules                     tools.ApprovalRules
	toolsets                          []string
	allowChats, denyChats             []string
	mediaRoots, workspaceRoots        []string
	readOnly, verbose, demo           bool
	opencode                          opencode.Config
}

func (s *settings) register(flags *pflag.FlagSet) {
	flags.StringVar(&s.home, "home", "", "Hermes's `folder` (default $HERMES_HOME, then ~/.hermes)")
	flags.StringVarP(&s.profile, "profile", "p", "", "the Hermes profile's `name` (default: the active one)")
	flags.StringVar(&s.hermesBin, "hermes-bin", "", "the hermes `program` (default: found on PATH or in the home)")
	flags.BoolVar(&s.approvalRules.Unattended, "unattended-approvals", false, "do not ask the client to have a person confirm each answer to an approval")
	flags.BoolVar(&s.approvalRules.AllowAlways, "allow-always", false, "accept the decision allow-always, which permits a command pattern for good")
	flags.StringSliceVar(&s.toolsets, "toolsets", tools.ToolsetNames(true),
		"the `names` of the toolsets to offer, from "+strings.Join(tools.ToolsetNames(false), ", "))
	flags.BoolVar(&s.readOnly, "read-only", false, "offer no tool that changes anything")
	flags.StringSliceVar(&s.allowChats, "allow-chat", nil, "show only chats that match this `glob`, such as 'telegram:*' (repeatable)")
	flags.StringSliceVar(&s.denyChats, "deny-chat", nil, "hide chats that match this `glob`, even if allowed (repeatable)")
	flags.StringArrayVar(&s.mediaRoots, "media-root", nil, "show images from, and send files from, this `folder` (repeatable)")
	flags.StringArrayVar(&s.workspaceRoots, "workspace-root", nil, "also let board tasks work below this `folder` (repeatable)")
	flags.StringVar(&s.envFile, "env-file", "", "read variables from this `file` of NAME=value lines")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "explain each call and each wake-up on stderr")
	flags.BoolVar(&s.demo, "demo", false, "use a temporary sample home in place of Hermes")
	registerOpenCode(flags, &s.opencode)
}

// loadEnvironment sets the variables of --env-file that are not set already, then applies them all.
func (s *settings) loadEnvironment(cmd *cobra.Command) error {
	s.envFile = cmp.Or(s.envFile, os.Getenv("HERMES_MCP_ENV_FILE"))
	file, err := s.readEnvFile()
	for name, value := range file {
		// A misspelt restriction must not leave the server open.
		if (strings.HasPrefix(name, "HERMES_MCP_") || strings.HasPrefix(name, "BOARD_MCP_")) && !isSetting(cmd.Root(), name) {
			err = errors.Join(err, fmt.Errorf("%s: %s is no setting. docs/configuration.md lists them", s.envFile, name))
		}
		if os.Getenv(name) == "" {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return cmp.Or(err, applyEnvironment(cmd.Flags()))
}

// flagless are our variables that no flag stands for. The last two are the OpenCode peer's, and do nothing.
var flagless = strings.Fields("BOARD_MCP_TOKENS BOARD_MCP_POLICY BOARD_MCP_REQUIRE_AUTH HERMES_MCP_LOG_LEVEL HERMES_MCP_LOG_JSON " +
	"HERMES_MCP_SERVER_NAME HERMES_MCP_SERVER_VERSION HERMES_MCP_REPO_ROOT")

func isSetting(cmd *cobra.Command, variable string) bool {
	flag := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(variable, "HERMES_MCP_"), "_", "-"))
	return slices.Contains(flagless, variable) || cmd.Flag(flag) != nil ||
		slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return isSetting(sub, variable) })
}

// readEnvFile returns the variables of --env-file.
func (s *settings) readEnvFile() (map[string]string, error) {
	if s.envFile == "" {
		return nil, nil
	}
	text, err := hermeshome.ReadText(s.envFile)
	if err != nil {
		return nil, fmt.Errorf("--env-file: %w", err)
	}
	return hermeshome.ParseEnv(s.envFile, text)
}

// applyEnvironment gives each flag that was not passed the value of its variable.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "HERMES_MCP_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := strings.TrimSpace(os.Getenv(name))
		if flag.Changed || value == "" || flag.Name == "env-file" || flag.Name == "help" || flag.Name == "version" {
			return
		}
		values := []string{value}
		if flag.Value.Type() == "stringArray" {
			values = strings.Split(value, string(os.PathListSeparator))
		}
		for _, value := range values {
			if setErr := flags.Set(flag.Name, value); setErr != nil {
				hint := ""
				if flag.Value.Type() == "bool" {
					hint = ". Use 1 or 0"
				}
				err = errors.Join(err, fmt.Errorf("%s: %w%s", name, setErr, hint))
			}
		}
	})
	return err
}
