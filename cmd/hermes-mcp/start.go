package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/server"
	"github.com/hermes-mcp/hermes-mcp/tools"
)

const (
	tokensVariable = "BOARD_MCP_TOKENS"
	localPolicy    = "policy.yaml"
)

// httpSettings are the flags of start.
type httpSettings struct {
	*settings
	host, port, policyFile string
	trustLoopback          bool
	publicHosts            []string
}

func startCommand(s *settings) *cobra.Command {
	h := &httpSettings{settings: s}
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Serve MCP over HTTP at /mcp",
		Long: "Serve MCP over HTTP at /mcp, to the holders of " + tokensVariable + " (TOKEN:PROFILE, with commas between).\n" +
			"SIGHUP reloads the policy, and the tokens from --env-file.",
		Example: "  " + tokensVariable + "=$(openssl rand -hex 32):reader hermes-mcp start",
		Args:    cobra.NoArgs,
		RunE:    withApp(s, func(cmd *cobra.Command, a *app, _ []string) error { return h.run(cmd.Context(), a) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&h.host, "host", "127.0.0.1", "the `address` to listen on")
	flags.StringVar(&h.port, "port", "", "the `port` to listen on (default $PORT, then 7332)")
	flags.StringVar(&h.policyFile, "policy-file", "", "the policy's `path` (default $BOARD_MCP_POLICY, then ./policy.yaml, then the built-in one)")
	flags.BoolVar(&h.trustLoopback, "trust-loopback", false, "let direct callers on this machine use board profiles without a token")
	flags.StringSliceVar(&h.publicHosts, "public-host", nil, "a host `name` that callers use, as behind a proxy (repeatable)")
	return cmd
}

func (h *httpSettings) run(ctx context.Context, a *app) error {
	switch required := strings.TrimSpace(os.Getenv("BOARD_MCP_REQUIRE_AUTH")); {
	case strings.EqualFold(required, "always"):
		h.trustLoopback = false
	case required != "":
		return fmt.Errorf("BOARD_MCP_REQUIRE_AUTH is %q. Set it to always, or remove it", required)
	}
	// The choice stays, so that a file which goes missing is an error and not the built-in policy.
	h.policyFile = hermeshome.ExpandUser(cmp.Or(h.policyFile, strings.TrimSpace(os.Getenv("BOARD_MCP_POLICY"))))
	if _, err := os.Lstat(localPolicy); err == nil {
		h.policyFile = cmp.Or(h.policyFile, localPolicy)
	}
	rules, err := h.loadRules(a)
	if err != nil {
		return err
	}
	if rules.AdmitNobody() {
		return errors.New("no token is set, and one is needed even on loopback. Make one with `openssl rand -hex 32`, and set " +
			tokensVariable + "=TOKEN:admin, in the --env-file if that names it")
	}
	service := server.NewHTTP(a.registry, a.Version, rules, a.logger)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			if rules, err := h.loadRules(a); err != nil {
				a.logger.Error("keeping the old tokens and policy", "cause", err)
			} else {
				a.logger.Info("reloaded", "tokens", len(rules.Tokens), "calls_ended", service.SetRules(rules))
				if rules.AdmitNobody() {
					a.logger.Warn("no token is set, so nobody is admitted")
				}
			}
		}
	}()
	a.beginFollowing(ctx)
	return service.Serve(ctx, net.JoinHostPort(cmp.Or(strings.Trim(h.host, "[]"), "127.0.0.1"), cmp.Or(h.port, os.Getenv("PORT"), "7332")))
}

func (h *httpSettings) loadRules(a *app) (*access.Rules, error) {
	file, err := h.readEnvFile()
	if err != nil {
		return nil, err
	}
	// Once the file has named the tokens it alone does, or one could not be revoked there.
	list, inFile := file[tokensVariable]
	if inFile {
		err = os.Unsetenv(tokensVariable)
	} else {
		list = os.Getenv(tokensVariable)
	}
	rules := &access.Rules{TrustLoopback: h.trustLoopback}
	if err == nil {
		rules.Tokens, err = access.ParseTokens(list)
	}
	if err == nil {
		rules.Policy, err = access.LoadPolicy(h.policyFile, tools.ToolsetNames(false))
	}
	if err != nil {
		return nil, err
	}
	for _, host := range h.publicHosts {
		rules.PublicHosts = append(rules.PublicHosts, access.HostName(host))
	}
	a.logger.Info("policy", "file", cmp.Or(h.policyFile, "(built in)"), "profiles", len(rules.Policy))
	if named := file["BOARD_MCP_POLICY"]; named != "" && named != os.Getenv("BOARD_MCP_POLICY") {
		a.logger.Warn("the env file names another policy, which needs a restart", "file", named)
	}
	for i, token := range rules.Tokens {
		if token.Short {
			a.logger.Warn("this token is short enough to guess; use `openssl rand -hex 32`", "entry", i+1)
		}
		if _, known := rules.Policy[token.Profile]; !known && token.Profile != "" {
			a.logger.Warn("this token's profile is not in the policy, so it can do nothing", "entry", i+1, "caller", token.ID())
		} else {
			a.logger.Info("token", "entry", i+1, "caller", token.ID(), "profile", token.Profile)
		}
	}
	if idle := rules.Policy.IdleGlobs(a.registry.NamesByToolset()); len(idle) > 0 {
		a.logger.Warn("these globs match no tool of their profile's toolsets", "policy", h.policyFile, "globs", strings.Join(idle, ", "))
	}
	return rules, nil
}
