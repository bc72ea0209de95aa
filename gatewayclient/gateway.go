// Package gatewayclient asks a running Hermes to act: to send messages, to
// answer approvals, and to run prompts. It falls back to a second route only
// when the first cannot have acted, and never retries.
package gatewayclient

import (
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// CodeNoCompanion is the problem code for a gateway that runs without a usable companion.
const CodeNoCompanion = "companion_unavailable"

const (
	startGateway   = "Start it with `hermes gateway start`."
	restartGateway = "restart the gateway with `hermes gateway restart`"
)

// Gateway is the gateway that serves a home: its own, or the root's if that multiplexes profiles.
type Gateway struct{ Home hermeshome.Home }

// link is a way to the companion.
type link struct {
	companion.Client
	// profile is ours as the companion names it: "" if the gateway is our own.
	profile string
}

// link prefers the home's own gateway, and otherwise returns the root's if that serves us.
func (g Gateway) link() link {
	root, _ := g.Home.WithProfile(hermeshome.DefaultProfile) // a valid name
	if g.Home.Profile != hermeshome.DefaultProfile && !running(g.Home) {
		state, _ := hermeshome.ReadText(root.Path("gateway_state.json")) // without it nobody serves us
		for _, served := range gjson.Get(state, "served_profiles").Array() {
			if served.Str == g.Home.Profile {
				return link{companion.Client{Home: root}, g.Home.Profile}
			}
		}
	}
	return link{Home: g.Home}
}

// HookHome returns the home whose gateway must hold the companion.
func (g Gateway) HookHome() hermeshome.Home { return g.link().Home }

// Running reports whether the gateway's files name a live process. Only a
// connection proves it, so this is for choosing and wording.
func (g Gateway) Running() bool { return running(g.HookHome()) }

func running(home hermeshome.Home) bool {
	text, _ := hermeshome.ReadText(home.Path("gateway.pid")) // it is removed on exit
	pid := int(gjson.Get(text, "pid").Int())
	if pid <= 0 {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // nothing depends on it
	return runtime.GOOS == "windows" || !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// Hello returns what the companion can do, or the fix for its absence.
func (g Gateway) Hello(ctx context.Context) (companion.Hello, error) {
	hello, err := g.link().Hello(ctx)
	if err == nil && hello.Protocol != companion.Protocol {
		err = errors.New("the running companion is of another version")
	}
	if err != nil {
		return hello, g.explain(err)
	}
	return hello, nil
}

// explain says why the companion did not answer, and what to do.
func (g Gateway) explain(err error) *problem.Error {
	const install = "Run `hermes-mcp companion install`, then " + restartGateway + "."
	present, _ := companion.Installed(g.HookHome())
	switch {
	case !errors.Is(err, companion.ErrAbsent):
		return problem.New(CodeNoCompanion, "The companion does not work: %v", err).WithHint("Update hermes-mcp. " + install)
	case !present:
		return problem.New(CodeNoCompanion, "The companion is not installed").WithHint(install)
	case g.Running():
		return problem.New(CodeNoCompanion, "The companion is installed, but the gateway has not loaded it").
			WithHint("If the gateway is starting, wait; otherwise " + restartGateway + ".")
	}
	return problem.New(problem.Unreachable, "The Hermes gateway is not running").WithHint(startGateway)
}
