package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/opencode"
)

func registerOpenCode(flags *pflag.FlagSet, config *opencode.Config) {
	flags.StringVar(&config.TargetsFile, "targets-file", "", "opencode: the `file` of targets (default ~/.config/hermes-mcp/targets.json)")
	flags.StringVar(&config.StateDir, "state-dir", "", "opencode: the `folder` for task records (default ~/.local/state/hermes-mcp)")
	flags.StringVar(&config.Program, "opencode-bin", "opencode", "opencode: the `program`")
	flags.StringVar(&config.Mode, "executor", opencode.Real, "opencode: the executor's `name`; mock runs nothing")
}

func (a *app) wireOpenCode(s *settings, home hermeshome.Home) (err error) {
	config := s.opencode
	config.Service = cmp.Or(s.getenv("HERMES_MCP_SERVER_NAME"), "hermes-opencode-mcp")
	if config.Mode = strings.ToLower(config.Mode); config.Mode != opencode.Real && config.Mode != opencode.Mock {
		return fmt.Errorf("--executor is %q. Choose opencode or mock", config.Mode)
	}
	if s.demo {
		config.Mode, config.StateDir, config.TargetsFile = opencode.Mock, home.Dir, home.Path("targets.json")
		err = os.WriteFile(config.TargetsFile, fmt.Appendf(nil, `[{"target_id": "demo", "node_id": "demo", "hostname": "localhost", `+
			`"vm_name": "demo", "ip_address": "127.0.0.1", "repo_path": %q, "opencode_ready": true}]`, home.Dir), 0o600)
	}
	config.TargetsFile = cmp.Or(config.TargetsFile, filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config"), "hermes-mcp", "targets.json"))
	config.StateDir = cmp.Or(config.StateDir, filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), "~/.local/state"), "hermes-mcp"))
	config.Program = hermeshome.ExpandUser(config.Program)
	for _, path := range []*string{&config.TargetsFile, &config.StateDir} {
		if err == nil {
			*path, err = hermeshome.Absolute(*path)
		}
	}
	a.Executor = opencode.New(config, a.logger)
	a.cleanups = append(a.cleanups, a.Executor.Close)
	return err
}
