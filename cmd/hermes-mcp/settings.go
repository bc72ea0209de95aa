package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/opencode"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// settings are the flags that every command shares.
type settings struct {
	// root is the command whose flags, with its subcommands', name the variables.
	root *cobra.Command
	// envText is that of --env-file.
	envText string

	home, profile, hermesBin, envFile string
	approvalRules                     tools.ApprovalRules
	toolsets                          []string
	allowChats, denyChats             []string
	mediaRoots, workspaceRoots        []string
	readOnly, verbose, demo           bool
	channel                           bool
	channelFrom                       []string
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
	s.envFile = hermeshome.ExpandUser(cmp.Or(s.envFile, os.Getenv("HERMES_MCP_ENV_FILE")))
	file, err := s.readEnvFile()
	fromFile := map[string]bool{}
	for name, value := range file {
		if fromFile[name] = os.Getenv(name) == ""; fromFile[name] {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return cmp.Or(err, s.applyEnvironment(cmd.Flags(), fromFile))
}

// flagless are our variables that no flag stands for. The last two are the OpenCode peer's, and do nothing.
var flagless = strings.Fields("BOARD_MCP_TOKENS BOARD_MCP_POLICY BOARD_MCP_REQUIRE_AUTH HERMES_MCP_LOG_LEVEL HERMES_MCP_LOG_JSON " +
	"HERMES_BRIDGE_API_URL HERMES_BRIDGE_API_KEY HERMES_MCP_SERVER_NAME HERMES_MCP_SERVER_VERSION HERMES_MCP_REPO_ROOT")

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
	s.envText = text
	typed, err := hermeshome.ParseEnv(s.envFile, text)
	variables := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		known := name
		if upper := strings.ToUpper(name); strings.HasPrefix(upper, "HERMES_") || strings.HasPrefix(upper, "BOARD_MCP_") {
			known = upper
		}
		// A misspelt restriction must not leave the server open.
		ours := slices.ContainsFunc([]string{"HERMES_MCP_", "HERMES_BRIDGE_", "BOARD_MCP_"}, func(prefix string) bool { return strings.HasPrefix(known, prefix) })
		if ours && !isSetting(s.root, known) {
			return nil, fmt.Errorf("%s is no setting. `hermes-mcp --help` lists the flags, each of which is also HERMES_MCP_<FLAG>",
				s.placeOf(name))
		}
		variables[known] = typed[name]
	}
	return variables, err
}

// placeOf names a variable with its last line in --env-file.
func (s *settings) placeOf(name string) string {
	var offset int
	for _, at := range regexp.MustCompile(`(?im)^[ \t]*(?:export[ \t]+)?`+regexp.QuoteMeta(name)+`[ \t]*=`).FindAllStringIndex(s.envText, -1) {
		offset = at[0]
	}
	return fmt.Sprintf("%s, line %d: %s", s.envFile, hermeshome.LineAt(s.envText, offset), name)
}

// applyEnvironment gives each flag that was not passed the value of its variable.
func (s *settings) applyEnvironment(flags *pflag.FlagSet, fromFile map[string]bool) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "HERMES_MCP_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := strings.TrimSpace(os.Getenv(name))
		if flag.Changed || value == "" || flag.Name == "env-file" || flag.Name == "help" || flag.Name == "version" {
			return
		}
		if fault := s.setFlag(flags, flag, value); fault != nil {
			if fromFile[name] {
				name = s.placeOf(name)
			}
			err = errors.Join(err, fmt.Errorf("%s: %w", name, fault))
		}
	})
	return err
}

// setFlag also checks the value, while it is known where that came from.
func (s *settings) setFlag(flags *pflag.FlagSet, flag *pflag.Flag, value string) (err error) {
	values := []string{value}
	if flag.Value.Type() == "stringArray" {
		values = strings.Split(value, string(os.PathListSeparator))
	}
	for _, value := range values {
		err = cmp.Or(err, flags.Set(flag.Name, value))
	}
	switch {
	case err != nil && flag.Value.Type() == "bool":
		err = fmt.Errorf("%.40q is not true or false. Use 1 or 0", value)
	case err != nil:
	case flag.Name == "toolsets":
		_, err = tools.ParseToolsets(s.toolsets)
	case flag.Name == "allow-chat":
		_, err = chatscope.New(s.allowChats, nil)
	case flag.Name == "deny-chat":
		_, err = chatscope.New(nil, s.denyChats)
	}
	return err
}
