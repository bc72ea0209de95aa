package tools

import (
	"context"
	"fmt"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/internal/restricted"
)

func boardFilesCheck(ctx context.Context, b Backends) Check {
	boards, err := b.Boards.Store.Boards(ctx)
	if err != nil {
		return checkOf("board", Failed, err)
	}
	for _, board := range boards {
		if failure := board.Text("error"); failure != "" {
			return Check{"board", Failed, failure, "Try again; if it lasts, restore that file."}
		}
	}
	return Check{Name: "board", Status: OK, Detail: fmt.Sprintf("%d under %s; the current one is %s", len(boards), b.Boards.Store.Root(), b.Boards.Store.Current())}
}

func boardWritesCheck(url string, noDashboard, noCLI error) Check {
	const name = "board writes"
	switch {
	case noCLI == nil && noDashboard == nil:
		return Check{Name: name, Status: OK, Detail: "through the dashboard at " + url + ", and the CLI"}
	case noCLI == nil && problem.Is(noDashboard, problem.Unreachable):
		return Check{Name: name, Status: OK, Detail: "through the CLI, which takes a second; `hermes dashboard` makes them faster"}
	case noCLI == nil:
		check := checkOf(name, Limited, noDashboard)
		check.Detail += ", so they go through the CLI"
		return check
	case noDashboard == nil:
		check := checkOf(name, Limited, noCLI)
		check.Detail += ", so block, unblock, dispatch and heartbeat do not work"
		return check
	}
	return checkOf(name, Limited, noCLI)
}

// boardChecks only looks for the CLI; hb_health runs it.
func boardChecks(ctx context.Context, b Backends) []Check {
	url, noDashboard := b.Boards.ProbeDashboard(ctx)
	_, noCLI := b.CLI.Find()
	return []Check{boardFilesCheck(ctx, b), boardWritesCheck(url, noDashboard, noCLI)}
}

type boardHealth struct {
	// Status is ok, degraded if writes are limited, or error if boards cannot be read.
	Status       string  `json:"status"`
	Service      string  `json:"service"`
	RESTUsed     bool    `json:"dashboard_rest_used"`
	DashboardURL string  `json:"dashboard_url"`
	CLIWorks     bool    `json:"cli_works"`
	Checks       []Check `json:"checks"`
}

func (h boardHandlers) health(ctx context.Context, _ struct{}) (*boardHealth, error) {
	url, noDashboard := h.Boards.ProbeDashboard(ctx)
	noCLI := h.Boards.ProbeCLI(ctx)
	files, writes := boardFilesCheck(ctx, h.Backends), boardWritesCheck(url, noDashboard, noCLI)
	health := &boardHealth{"ok", "hermes-mcp", noDashboard == nil, url, noCLI == nil, []Check{files, writes}}
	if files.Status != OK {
		health.Status = "error"
	} else if writes.Status != OK {
		health.Status = "degraded"
	}
	return health, nil
}

func bridgeCheck(ctx context.Context, guard restricted.Guard) Check {
	if len(guard.Boards) == 0 || len(guard.Assignees) == 0 {
		return Check{"kanban bridge", Failed, "an allowlist is empty, so nothing is allowed", "Set HERMES_KANBAN_ALLOWED_BOARDS and HERMES_KANBAN_ALLOWED_ASSIGNEES."}
	}
	for _, board := range guard.Boards {
		if _, _, err := guard.Agents(ctx, board); err != nil {
			check := checkOf("kanban bridge", Failed, err)
			check.Detail = "board " + board + ": " + check.Detail
			return check
		}
	}
	if local, ok := guard.Service.(restricted.Local); ok && len(local.Unskilled()) > 0 {
		return Check{
			"kanban bridge", Failed, fmt.Sprintf("workers of %s would fail: they lack the skill %s", strings.Join(local.Unskilled(), ", "), local.Skill),
			"Install it in each of those profiles, or set HERMES_KANBAN_SKILL to another or to none.",
		}
	}
	return Check{Name: "kanban bridge", Status: OK, Detail: "boards " + strings.Join(guard.Boards, ", ") + "; assignees " + strings.Join(guard.Assignees, ", ")}
}
