package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/gatewayclient/kanban"
	"github.com/hermes-mcp/hermes-mcp/internal/boardspec"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/httpserve"
	"github.com/hermes-mcp/hermes-mcp/internal/restricted"
)

const (
	bridgeTimeout = 20 * time.Second
	minTokenBytes = 16
)

func (a *app) wireBoard(s *settings, home hermeshome.Home) (err error) {
	store := boardstore.New(home, s.getenv)
	dashboard := kanban.Dashboard{Token: s.getenv("HERMES_KANBAN_API_TOKEN"), AllowRemote: s.getenv("HERMES_KANBAN_API_ALLOW_REMOTE") == "1"}
	if !s.demo {
		dashboard.URL = cmp.Or(s.getenv("HERMES_KANBAN_API_URL"), kanban.DefaultURL)
		a.Projects = boardspec.Projects(hermeshome.ExpandUser(cmp.Or(s.getenv("HERMES_PROJECTS_BASE"), boardspec.DefaultProjects)))
	}
	a.Boards, a.Tasks = kanban.NewWriter(store, a.CLI, dashboard), events.NewTaskFeed(a.Feed.Log, store, a.logger)
	a.cleanups = append(a.cleanups, store.Close, a.Tasks.Close)
	if a.Boards.Timeout, err = s.seconds("HERMES_KANBAN_COMMAND_TIMEOUT", kanban.DefaultTimeout); err != nil {
		return err
	}
	a.Workspaces.Hermes = home.Root
	for _, root := range append([]string{string(a.Projects), "~", os.TempDir()}, s.workspaceRoots...) {
		if absolute, err := hermeshome.Absolute(root); err == nil && root != "" && absolute != "/" {
			a.Workspaces.Roots = append(a.Workspaces.Roots, absolute)
		}
	}

	a.Bridge = restricted.Guard{
		Boards: restricted.List(s.getenv("HERMES_KANBAN_ALLOWED_BOARDS")), Assignees: restricted.List(s.getenv("HERMES_KANBAN_ALLOWED_ASSIGNEES")),
	}
	a.localBridge = restricted.Local{
		Writer: a.Boards, Assignees: a.Bridge.Assignees, Ready: restricted.List(s.getenv("HERMES_KANBAN_READY_ASSIGNEES")), Logger: a.logger,
	}
	if skill := cmp.Or(s.getenv("HERMES_KANBAN_SKILL"), restricted.DefaultSkill); !strings.EqualFold(skill, "none") {
		a.localBridge.Skill = skill
	}
	a.Bridge.Service = a.localBridge
	if url := s.getenv("HERMES_KANBAN_URL"); url != "" {
		remote := restricted.Remote{URL: url, Token: s.getenv("HERMES_KANBAN_TOKEN")}
		remote.Timeout, err = s.seconds("HERMES_KANBAN_TIMEOUT", bridgeTimeout)
		a.Bridge.Service = remote
	}
	return err
}

func (s *settings) seconds(variable string, fallback time.Duration) (time.Duration, error) {
	text := s.getenv(variable)
	if text == "" {
		return fallback, nil
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 && seconds < 1e9 {
		return time.Duration(seconds * float64(time.Second)), nil
	}
	return 0, fmt.Errorf("%s is %q. Give a number of seconds above 0", variable, text)
}

func backendCommand(s *settings) *cobra.Command {
	var host, port string
	cmd := &cobra.Command{
		Use:   "kanban-backend",
		Short: "Serve the restricted kanban bridge over HTTP",
		Long: "Serve the four routes of the restricted kanban bridge, for `serve --toolsets kanban` elsewhere.\n" +
			"It needs HERMES_KANBAN_BACKEND_TOKEN, HERMES_KANBAN_ALLOWED_BOARDS and HERMES_KANBAN_ALLOWED_ASSIGNEES.",
		Args: cobra.NoArgs,
		RunE: withApp(s, func(cmd *cobra.Command, a *app, _ []string) error {
			token := strings.TrimSpace(os.Getenv("HERMES_KANBAN_BACKEND_TOKEN"))
			if len(token) < minTokenBytes {
				return errors.New("set HERMES_KANBAN_BACKEND_TOKEN to at least 16 characters, such as the output of `openssl rand -hex 32`")
			}
			if s.readOnly {
				return errors.New("kanban-backend creates tasks, so it cannot run with --read-only. Give the flag to the client's `serve` instead")
			}
			if len(a.Bridge.Boards) == 0 || len(a.Bridge.Assignees) == 0 {
				a.logger.Warn("nothing is allowed until HERMES_KANBAN_ALLOWED_BOARDS and HERMES_KANBAN_ALLOWED_ASSIGNEES are set")
			}
			a.Bridge.Service = a.localBridge
			address := net.JoinHostPort(cmp.Or(host, os.Getenv("HERMES_KANBAN_BACKEND_HOST"), "127.0.0.1"), cmp.Or(port, os.Getenv("HERMES_KANBAN_BACKEND_PORT"), "8766"))
			return httpserve.Run(cmd.Context(), address, restricted.Backend(a.Bridge, token, a.logger), a.logger)
		}),
	}
	cmd.Flags().StringVar(&host, "host", "", "the `address` to listen on (default $HERMES_KANBAN_BACKEND_HOST, then 127.0.0.1)")
	cmd.Flags().StringVar(&port, "port", "", "the `port` to listen on (default $HERMES_KANBAN_BACKEND_PORT, then 8766)")
	return cmd
}
