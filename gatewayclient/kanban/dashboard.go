package kanban

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/hermes-mcp/hermes-mcp/internal/apiclient"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// DefaultURL is where Hermes's dashboard listens unless told otherwise.
const DefaultURL = "http://127.0.0.1:9119"

const (
	pluginPath = "/api/plugins/kanban"
	probeTime  = 3 * time.Second
	// trustTime is too short for another dashboard to take the port of one that just answered.
	trustTime = 2 * time.Second
)

var pageToken = regexp.MustCompile(`__HERMES_SESSION_TOKEN__="([^"]+)"`)

// Dashboard says how to reach the REST API.
type Dashboard struct {
	// URL is "" for no dashboard at all.
	URL, Token  string
	AllowRemote bool
}

// connection is a dashboard that was found to serve our boards.
type connection struct {
	Dashboard
	home  hermeshome.Home
	store *boardstore.Store

	mu           sync.Mutex
	api          apiclient.API
	trustedUntil time.Time
}

// open returns the API if writes may go through it, and otherwise why not.
func (c *connection) open(ctx context.Context) (apiclient.API, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.trustedUntil) {
		return c.api, nil
	}
	if c.URL == "" {
		return c.api, problem.New(problem.NotConfigured, "No dashboard is used")
	}
	base, err := apiclient.ParseURL("HERMES_KANBAN_API_URL", c.URL)
	if err != nil {
		return c.api, err
	}
	local := apiclient.IsLoopback(base.Hostname())
	if !local && !c.AllowRemote {
		return c.api, problem.New(problem.NotConfigured, "HERMES_KANBAN_API_URL is not on loopback").WithHint("Set HERMES_KANBAN_API_ALLOW_REMOTE=1 if that is meant.")
	}
	c.api.Name, c.api.URL = "the Hermes dashboard", strings.TrimSuffix(base.String(), pluginPath)
	board, err := c.store.Board(boardstore.DefaultBoard)
	if err != nil {
		return c.api, err
	}
	before, _ := board.Stats(ctx) // an unreadable board matches no remote one
	reply, err := c.signIn(ctx, local)
	if err != nil {
		return c.api, err
	}
	theirs := reply.Body.Get(`boards.#(slug=="default")`)
	same := sameFile(theirs.Get("db_path").Str, board.DB().Path())
	if same && !local { // another machine can have the same path
		after, _ := board.Stats(ctx)
		var total int64
		for _, count := range theirs.Get("counts").ForEach {
			total += count.Int()
		}
		same = before.Total() <= total && total <= after.Total()
	}
	if !same {
		return c.api, problem.New(problem.NotConfigured, "The dashboard at %s serves another home", c.api.URL).
			WithHint("Point HERMES_KANBAN_API_URL at the dashboard of %s.", c.store.Root())
	}
	c.trustedUntil = time.Now().Add(trustTime)
	return c.api, nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(first, second)
}

// signIn lists the boards with the first token that the dashboard takes.
func (c *connection) signIn(ctx context.Context, local bool) (reply apiclient.Reply, err error) {
	sources := []func() string{
		func() string { return cmp.Or(c.api.Token, c.Token) },
		func() string { return c.Token },
		func() string {
			if !local && !strings.HasPrefix(c.api.URL, "https:") { // only a token that was set for it goes out unencrypted
				return ""
			}
			env, _ := c.home.Env("HERMES_DASHBOARD_SESSION_TOKEN") // the page may still serve
			return env["HERMES_DASHBOARD_SESSION_TOKEN"]
		},
		func() string {
			page := apiclient.Reply{}
			if local {
				page, _ = apiclient.API{URL: c.api.URL}.Call(ctx, probeTime, http.MethodGet, "/", nil)
			}
			return cmp.Or(append(pageToken.FindStringSubmatch(page.Text), "", "")[1:]...)
		},
	}
	for i, source := range sources {
		token := source()
		if i > 0 && (token == "" || token == c.api.Token) {
			continue
		}
		c.api.Token = token
		if reply, err = c.api.Call(ctx, probeTime, http.MethodGet, pluginPath+"/boards", nil); err != nil || reply.OK() {
			return reply, err
		}
		if reply.Status != http.StatusUnauthorized {
			break
		}
	}
	return reply, problem.New(problem.NotConfigured, "The dashboard at %s answered %d: %s", c.api.URL, reply.Status, reply.Complaint()).
		WithHint("Enable its kanban plugin, and give its session token as HERMES_KANBAN_API_TOKEN.")
}

// setTrusted records whether the dashboard has just answered as ours.
func (c *connection) setTrusted(trusted bool, sent time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trustedUntil = (time.Time{}); trusted {
		c.trustedUntil = sent.Add(trustTime)
	}
}
