package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/gatewayclient"
	"github.com/hermes-mcp/hermes-mcp/internal/chatscope"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/restricted"
	"github.com/hermes-mcp/hermes-mcp/internal/sample"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

// app is the product wired together for one command.
type app struct {
	tools.Backends
	registry *tools.Registry
	logger   *slog.Logger
	cleanups []func()
	// localBridge is the restricted bridge to this machine's Hermes, even if Bridge leads elsewhere.
	localBridge restricted.Local
}

// withApp turns a command's body into a cobra RunE.
func withApp(s *settings, run func(cmd *cobra.Command, a *app, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		a := &app{}
		if a.Toolsets, err = tools.ParseToolsets(s.toolsets); err != nil {
			return err
		}
		if a.logger, err = newLogger(cmd.ErrOrStderr(), s.verbose, slices.Contains(a.Toolsets, tools.OpenCode)); err != nil {
			return err
		}
		defer func() {
			for _, cleanup := range slices.Backward(a.cleanups) {
				cleanup()
			}
		}()
		// A closed terminal must end our child processes too. To `start`, the signal means reload.
		if cmd.Name() != "start" && !signal.Ignored(syscall.SIGHUP) {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			a.cleanups = append(a.cleanups, stop)
			cmd.SetContext(ctx)
		}
		if err := a.wire(cmd.Context(), s); err != nil {
			return err
		}
		return run(cmd, a, args)
	}
}

func (a *app) wire(ctx context.Context, s *settings) error {
	options, err := s.storeOptions()
	if err != nil {
		return err
	}
	var home hermeshome.Home
	if s.demo {
		home, err = a.startDemo(ctx)
	} else {
		home, err = hermeshome.Resolve(s.home, s.profile)
	}
	if err != nil {
		return err
	}
	a.logger.Debug("using", "home", home.Dir, "profile", home.Profile, "toolsets", a.Toolsets, "read_only", s.readOnly)

	a.Version = currentVersion()
	a.Store = sessionstore.New(home, options)
	a.Feed = events.NewFeed(a.Store, a.logger)
	a.cleanups = append(a.cleanups, a.Store.Close, a.Feed.Close)
	a.CLI = hermeshome.CLI{Home: home, Program: cmp.Or(s.hermesBin, s.getenv("HERMES_KANBAN_CLI")), Disabled: s.demo}
	a.wireGateway(s, home, options)
	if err := a.wireBoard(s, home); err != nil {
		return err
	}
	if slices.Contains(a.Toolsets, tools.OpenCode) {
		if err := a.wireOpenCode(s, home); err != nil {
			return err
		}
	}
	a.registry = tools.NewRegistry(tools.All(a.Backends), tools.Selection{Toolsets: a.Toolsets, ReadOnly: s.readOnly}, a.logger)
	return nil
}

func (a *app) wireGateway(s *settings, home hermeshome.Home, options sessionstore.Options) {
	// A multiplexing gateway keeps every profile's chats in the root's store.
	root, _ := home.WithProfile(hermeshome.DefaultProfile) // a valid name
	rootStore := sessionstore.New(root, options)
	inView := func(ctx context.Context, key string) bool {
		return a.Store.InView(ctx, key) || a.Gateway.HookHome() != home && rootStore.InView(ctx, key)
	}
	a.Gateway, a.Sender, a.ApprovalRules = gatewayclient.Gateway{Home: home}, gatewayclient.NewSender(a.CLI), s.approvalRules
	a.Approvals = gatewayclient.NewApprovals(a.Gateway, inView, func(approval gatewayclient.Approval) {
		a.Feed.Log.Append(a.ApprovalRules.ApprovalEvent(approval))
	})
	api := gatewayclient.Settings{Home: home, URL: s.getenv("HERMES_BRIDGE_API_URL"), Key: s.getenv("HERMES_BRIDGE_API_KEY"), Disabled: s.demo}
	if !s.demo {
		api.File = hermeshome.ExpandUser("~/.config/hermes-mcp-bridge/config.toml")
	}
	a.Agent = gatewayclient.NewAgent(api, a.Approvals, func(job gatewayclient.Job) { a.Feed.Log.Append(tools.JobEvent(job)) })
	a.cleanups = append(a.cleanups, rootStore.Close, a.Approvals.Close, a.Agent.Close)
}

// getenv reads a variable that leads to Hermes, which the demo must not reach.
func (s *settings) getenv(name string) string {
	if s.demo {
		return ""
	}
	return strings.TrimSpace(os.Getenv(name))
}

func (s *settings) storeOptions() (options sessionstore.Options, err error) {
	// As when a shell variable was not set.
	if s.allowChats != nil && len(s.allowChats) == 0 || s.denyChats != nil && len(s.denyChats) == 0 {
		return options, errors.New("--allow-chat or --deny-chat is empty. Give a glob such as 'telegram:*'")
	}
	if options.Scope, err = chatscope.New(s.allowChats, s.denyChats); err != nil {
		return options, err
	}
	for _, root := range s.mediaRoots {
		if root == "" {
			return options, errors.New("--media-root is empty. Name a folder")
		}
		absolute, err := hermeshome.Absolute(root)
		if err != nil {
			return options, err
		}
		if info, err := os.Stat(absolute); err != nil || !info.IsDir() {
			return options, fmt.Errorf("--media-root %s is not a folder. Create it or correct the path", absolute)
		}
		options.MediaRoots = append(options.MediaRoots, absolute)
	}
	return options, nil
}

func (a *app) startDemo(ctx context.Context) (hermeshome.Home, error) {
	dir, err := os.MkdirTemp("", "hermes-mcp-demo-")
	if err != nil {
		return hermeshome.Home{}, err
	}
	a.cleanups = append(a.cleanups, func() { _ = os.RemoveAll(dir) })
	demo, err := sample.NewDemo(dir)
	if err != nil {
		return hermeshome.Home{}, fmt.Errorf("building the demo home: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { demo.Run(ctx) })
	a.cleanups = append(a.cleanups, func() {
		stop()
		running.Wait()
		if err := demo.Close(); err != nil {
			a.logger.Warn("the demo home failed", "cause", err)
		}
	})
	return hermeshome.Home{Root: dir, Profile: hermeshome.DefaultProfile, Dir: dir}, nil
}

func newLogger(stderr io.Writer, verbose, asJSON bool) (*slog.Logger, error) {
	var level slog.Level
	name := cmp.Or(strings.ToUpper(strings.TrimSpace(os.Getenv("HERMES_MCP_LOG_LEVEL"))), "INFO")
	if err := level.UnmarshalText([]byte(strings.NewReplacer("WARNING", "WARN", "CRITICAL", "ERROR").Replace(name))); err != nil {
		return nil, fmt.Errorf("HERMES_MCP_LOG_LEVEL is %q. Choose DEBUG, INFO, WARNING or ERROR", name)
	}
	if verbose {
		level = slog.LevelDebug
	}
	if choice := strings.ToLower(strings.TrimSpace(os.Getenv("HERMES_MCP_LOG_JSON"))); choice != "" {
		asJSON = !slices.Contains([]string{"0", "false", "no", "off"}, choice)
	}
	options := &slog.HandlerOptions{Level: level}
	if asJSON {
		return slog.New(slog.NewJSONHandler(stderr, options)), nil
	}
	return slog.New(slog.NewTextHandler(stderr, options)), nil
}
