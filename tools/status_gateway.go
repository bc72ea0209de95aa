package tools

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// gatewayChecks are never Failed: reading needs no gateway.
func gatewayChecks(ctx context.Context, b Backends) []Check {
	if b.CLI.Disabled {
		return []Check{checkOf("gateway", Limited, hermeshome.InDemo())}
	}
	hello, err := b.Gateway.Hello(ctx)
	gateway := Check{Name: "gateway", Status: OK, Detail: "running"}
	if err != nil && !b.Gateway.Running() {
		gateway = Check{"gateway", Limited, "not running, so there are no approvals and the agent cannot be asked", "Start it with `hermes gateway start`."}
	}
	checks := []Check{gateway, companionCheck(b, hello, err)}
	if b.offers(ctx, Messaging) {
		checks = append(checks, sendCheck(b, hello))
	}
	return checks
}

func companionCheck(b Backends, hello companion.Hello, err error) Check {
	const update = "Run `hermes-mcp companion install` with the latest hermes-mcp, then `hermes gateway restart`."
	if err != nil {
		return checkOf("companion", Limited, chatsUnseen(problem.From(err)))
	}
	missing := slices.DeleteFunc(slices.Sorted(maps.Keys(hello.Found)), func(name string) bool { return hello.Found[name] })
	if len(missing) > 0 {
		return Check{"companion", Limited, "running, but it cannot find these parts of this Hermes: " + strings.Join(missing, ", "), update}
	}
	if _, current := companion.Installed(b.Gateway.HookHome()); !current {
		return Check{"companion", Limited, "running, but its files are missing or from another version", update}
	}
	return Check{Name: "companion", Status: OK, Detail: "running: chat approvals can be seen and answered"}
}

func sendCheck(b Backends, hello companion.Hello) Check {
	var live []string
	for _, platforms := range hello.Platforms {
		live = append(live, platforms...)
	}
	live = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(live))), func(p string) bool { return p == "api_server" || p == "webhook" })
	program, err := b.CLI.Find()
	switch {
	case len(live) > 0:
		return Check{Name: "sending", Status: OK, Detail: "through the gateway to " + strings.Join(live, ", ")}
	case err != nil:
		return checkOf("sending", Limited, err)
	}
	return Check{Name: "sending", Status: OK, Detail: "with " + program + " send, which takes seconds; the companion is faster"}
}

func agentCheck(ctx context.Context, b Backends) Check {
	profiles, err := b.Agent.Settings.Reachable(ctx)
	check := Check{Name: "agent", Status: OK, Detail: "answers"}
	if err != nil {
		check = checkOf("agent", Limited, err)
	}
	if len(profiles) > 0 {
		check.Detail += "; reachable profiles: " + strings.Join(profiles, ", ")
	}
	return check
}
