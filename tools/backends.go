package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/gatewayclient"
	"github.com/hermes-mcp/hermes-mcp/gatewayclient/kanban"
	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/boardspec"
	"github.com/hermes-mcp/hermes-mcp/internal/guestdb"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/opencode"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/internal/restricted"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// syncTime is how long a tool waits for the watcher to catch up.
const syncTime = guestdb.LockWait + time.Second

// Backends are what the tools work on.
type Backends struct {
	Version string
	// Toolsets are those that are switched on.
	Toolsets      []Toolset
	ApprovalRules ApprovalRules

	Store     *sessionstore.Store
	Feed      *events.Feed
	CLI       hermeshome.CLI
	Gateway   gatewayclient.Gateway
	Sender    *gatewayclient.Sender
	Approvals *gatewayclient.Approvals
	Agent     *gatewayclient.Agent

	Boards     *kanban.Writer
	Tasks      *events.TaskFeed
	Projects   boardspec.Projects
	Workspaces boardspec.Workspaces
	Bridge     restricted.Guard

	// Executor is nil unless its toolset is on.
	Executor *opencode.Executor
}

// offers reports whether any of the toolsets is open to the caller.
func (b Backends) offers(ctx context.Context, sets ...Toolset) bool {
	return Selection{Toolsets: b.Toolsets}.includes(Tool{Toolsets: sets}, access.From(ctx))
}

// Follow starts the sources of the enabled toolsets' events, if they are not running yet.
func (b Backends) Follow(ctx context.Context) {
	if b.offers(ctx, Messaging) {
		b.Feed.Start()
	}
	if b.offers(ctx, Board) {
		b.Tasks.Start()
	}
	if b.offers(ctx, Messaging, Agent) {
		b.Approvals.Start(ctx)
	}
}

// Sync brings the log up to date, or says why events of the given types cannot arrive now.
func (b Backends) Sync(ctx context.Context, types ...events.Type) error {
	ctx, cancel := context.WithTimeout(ctx, syncTime)
	defer cancel()
	b.Follow(ctx)
	var messages, tasks error
	if slices.Contains(types, events.Message) {
		messages = b.Feed.Sync(ctx)
	}
	if slices.Contains(types, events.Task) {
		tasks = b.Tasks.Sync(ctx)
	}
	err := cmp.Or(messages, tasks)
	if errors.Is(err, context.DeadlineExceeded) {
		return problem.New(guestdb.CodeBusy, "The latest changes have not been read yet").WithHint("Call again with next_cursor.")
	}
	return err
}

// cursorNow returns the cursor from which the effects of an action about to be taken will show.
func (b Backends) cursorNow(ctx context.Context) int64 {
	_ = b.Sync(ctx, b.EventTypes(ctx)...) // an earlier cursor serves too
	return b.Feed.Log.Now()
}
