// Command bench times hermes-mcp beside the servers that it replaces.
// docs/performance.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/realhermes"
	"github.com/hermes-mcp/hermes-mcp/internal/stdioclient"
)

var (
	storeNames   = flag.String("stores", "small,usual,large", "the stores to time, from "+strings.Join(slices.Sorted(maps.Keys(shapes)), ", "))
	suites       = flag.String("suites", "reading", "what to time, from reading, events, http, opencode, tools, gateway, board; the last three need $"+realhermes.Variable)
	toolsets     = flag.String("toolsets", "messaging,agent,board,opencode", "the `toolsets` that are on; kanban and opencode exclude each other")
	mocks        = flag.String("mocks", filepath.Join("..", "shared", "mocks"), "the `folder` of the mock model and Telegram")
	server       = flag.String("server", "", "the `command` to time (default: this checkout's hermes-mcp serve)")
	peerFlag     = flag.String("peer", "", "the `command` to compare with (default: $"+realhermes.Variable+" mcp serve)")
	executorPeer = flag.String("opencode-peer", "", "the `command` that runs hermes-opencode-mcp")
	cache        = flag.String("cache", filepath.Join(".cache", "bench"), "the `folder` that keeps built stores")
	passes       = flag.Int("passes", 1, "how often the contenders take turns at the reading and events suites; the samples are pooled")
	idle         = flag.Duration("idle", 10*time.Second, "how long a server rests before a call after idling")
)

// contender is a command that serves MCP on stdio for the home in HERMES_HOME.
type contender struct{ argv, env []string }

func (c *contender) command(home string, args ...string) *exec.Cmd {
	cmd := exec.Command(c.argv[0], args...)
	cmd.Env = append(realhermes.Environment(home), c.env...)
	return cmd
}

func (c *contender) start(home string) (*stdioclient.Client, error) {
	return stdioclient.Start(c.command(home, c.argv[1:]...))
}

func main() {
	flag.Parse()
	realhermes.Isolate()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if *cache, err = filepath.Abs(*cache); err != nil {
		return err
	}
	ours := &contender{argv: strings.Fields(*server), env: []string{"HERMES_MCP_TOOLSETS=" + *toolsets}}
	if len(ours.argv) == 0 {
		ours.argv = []string{filepath.Join(*cache, "hermes-mcp"), "serve"}
		build := exec.Command("go", "build", "-o", ours.argv[0], "./cmd/hermes-mcp")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building hermes-mcp (run this from the repository's root): %w\n%s", err, output)
		}
	}
	var peer *contender
	if argv := strings.Fields(*peerFlag); len(argv) > 0 {
		peer = &contender{argv: argv}
	} else if realhermes.Path() != "" {
		peer = &contender{argv: []string{realhermes.Path(), "mcp", "serve"}}
	}
	if *mocks, err = filepath.Abs(*mocks); err != nil {
		return err
	}
	for name := range strings.SplitSeq(*suites, ",") {
		switch {
		case name == "reading":
			err = benchStores(ours, peer, (*trial).timeReading)
		case name == "events":
			err = benchStores(ours, peer, (*trial).timeFollowing)
		case name == "http":
			for store := range strings.SplitSeq(*storeNames, ",") {
				err = errors.Join(err, benchHTTP(ours, store))
			}
		case name == "opencode":
			err = errors.Join(benchOpenCode(ours, 0), benchOpenCode(ours, 5000), benchOpenCode(ours, 20_000))
		case realhermes.Path() == "":
			fmt.Printf("\nSkipping %s: set %s.\n", name, realhermes.Variable)
		case name == "tools":
			err = benchTools(ours)
		case name == "gateway":
			err = benchGateway(ours)
		case name == "board":
			err = errors.Join(benchBoard(ours, 1000), benchBoard(ours, 10_000))
		default:
			err = fmt.Errorf("unknown suite %q", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func benchStores(ours, peer *contender, suite func(*trial)) error {
	for name := range strings.SplitSeq(*storeNames, ",") {
		master, err := prepare(*cache, name, peer)
		if err != nil {
			return err
		}
		mine, theirs := newSamples(), newSamples()
		for range *passes {
			timeStore(mine, ours, master, shapes[name], suite)
			if peer != nil && !shapes[name].old { // it would time the store that it has migrated
				timeStore(theirs, peer, master, shapes[name], suite)
			}
		}
		if err := errors.Join(mine.err, theirs.err); err != nil {
			return err
		}
		printTable(name+" store, ms", "Upstream", mine, theirs)
	}
	return nil
}
