package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// serverName is what clients call us, and so the prefix of our tools' names there.
const serverName = "hermes"

// launch is how a client starts us.
type launch struct {
	Type    string   `json:"type,omitempty" toml:"-"`
	Command string   `json:"command" toml:"command"`
	Args    []string `json:"args" toml:"args"`
}

var clients = []struct {
	name, advice string
	render       func(launch) ([]byte, error)
}{
	{"claude-code", "Run this command:", func(l launch) ([]byte, error) {
		add := []string{"claude", "mcp", "add", "--scope", "user", "--transport", "stdio", serverName, "--", l.Command}
		return []byte(shellescape.QuoteCommand(append(add, l.Args...))), nil
	}},
	{"claude-desktop", "Merge this into claude_desktop_config.json, then restart Claude Desktop:", renderMCPServers},
	{"cursor", "Merge this into ~/.cursor/mcp.json:", func(l launch) ([]byte, error) {
		l.Type = "stdio"
		return renderMCPServers(l)
	}},
	{"codex", "Add this to ~/.codex/config.toml:", func(l launch) ([]byte, error) {
		table, err := toml.Marshal(l)
		return append([]byte("[mcp_servers."+serverName+"]\n"), table...), err
	}},
}

func renderMCPServers(l launch) ([]byte, error) {
	return json.MarshalIndent(map[string]any{"mcpServers": map[string]launch{serverName: l}}, "", "  ")
}

func configCommand(s *settings) *cobra.Command {
	var names []string
	for _, client := range clients {
		names = append(names, client.name)
	}
	cmd := &cobra.Command{
		Use:   "config " + strings.Join(names, "|"),
		Short: "Print the set-up for an MCP client",
		Long: "Print the set-up for an MCP client, with absolute paths, since clients pass on few variables.\n" +
			"Flags given here, such as --read-only, are carried into it. Nothing is changed.",
		Example:   "  hermes-mcp config claude-code\n  hermes-mcp config cursor --read-only --allow-chat 'slack:*'",
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, client := range clients {
				if len(args) != 1 || !strings.EqualFold(args[0], client.name) {
					continue
				}
				l, err := s.launch(cmd.Flags())
				if err != nil {
					return err
				}
				text, err := client.render(l)
				if err != nil {
					return err
				}
				fmt.Fprintln(cmd.ErrOrStderr(), client.advice)
				_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace(string(text)))
				return err
			}
			return fmt.Errorf("name one client: %s", strings.Join(names, ", "))
		},
	}
	s.registerChannel(cmd.Flags())
	return cmd
}

func (s *settings) launch(flags *pflag.FlagSet) (launch, error) {
	options, err := s.storeOptions()
	if err != nil {
		return launch{}, err
	}
	toolsets, err := tools.ParseToolsets(s.toolsets)
	if err == nil {
		_, err = s.channelSenders(toolsets)
	}
	if err != nil {
		return launch{}, err
	}
	l := launch{Args: []string{"serve"}}
	if l.Command, err = ownPath(); err != nil {
		return launch{}, err
	}
	if strings.Contains(l.Command, string(filepath.Separator)+"go-build") {
		return launch{}, errors.New("`go run` leaves no program for a client to start. Run `go install ./cmd/hermes-mcp` first")
	}
	if !s.demo {
		home, err := hermeshome.Resolve(s.home, s.profile)
		if err != nil {
			return launch{}, err
		}
		l.Args = append(l.Args, "--home", home.Dir, "--profile", home.Profile)
	}
	if program, err := (hermeshome.CLI{Program: s.hermesBin, Disabled: s.demo}).Find(); err == nil {
		l.Args = append(l.Args, "--hermes-bin", program)
	} else if s.hermesBin != "" {
		return launch{}, err
	}
	for _, root := range options.MediaRoots {
		l.Args = append(l.Args, "--media-root", root)
	}
	for flag, paths := range map[string][]string{"--workspace-root": s.workspaceRoots, "--env-file": {s.envFile}} {
		for _, path := range paths {
			if absolute, err := hermeshome.Absolute(path); err != nil {
				return launch{}, err
			} else if path != "" {
				l.Args = append(l.Args, flag, absolute)
			}
		}
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || slices.Contains([]string{"home", "profile", "hermes-bin", "media-root", "workspace-root", "env-file"}, flag.Name) {
			return
		}
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		if flag.Value.Type() != "bool" {
			l.Args = append(l.Args, "--"+flag.Name, value)
		} else if value == "true" {
			l.Args = append(l.Args, "--"+flag.Name)
		}
	})
	return l, nil
}

// ownPath prefers the name we were started by, because a link there can
// outlive the versioned file behind it.
func ownPath() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		return filepath.Abs(path)
	}
	return os.Executable()
}
