package tools

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// Selection says which tools to offer.
type Selection struct {
	Toolsets []Toolset
	// ReadOnly leaves out every tool that writes.
	ReadOnly bool
}

func (s Selection) includes(tool Tool, caller access.Caller) bool {
	return slices.ContainsFunc(tool.Toolsets, func(set Toolset) bool { return slices.Contains(s.Toolsets, set) && caller.Reaches(string(set)) })
}

// offers is the one test of what a caller can list, call and get events of.
func (s Selection) offers(tool Tool, caller access.Caller) bool {
	return s.includes(tool, caller) && (!s.ReadOnly || !tool.Effect.Writes) && caller.May(tool.Name, tool.Effect.Writes)
}

// Registry lists and runs the selected tools. One test decides both, so a
// tool that is not listed cannot be called.
type Registry struct {
	tools     []Tool
	selection Selection
	logger    *slog.Logger
}

// NewRegistry offers those of tools that selection admits.
func NewRegistry(tools []Tool, selection Selection, logger *slog.Logger) *Registry {
	return &Registry{tools: tools, selection: selection, logger: logger}
}

// Tools returns the tools on offer to the caller.
func (r *Registry) Tools(ctx context.Context) []Tool {
	return slices.DeleteFunc(slices.Clone(r.tools), func(tool Tool) bool { return !r.selection.offers(tool, access.From(ctx)) })
}

// Writes reports whether a tool of that name changes anything.
func (r *Registry) Writes(name string) bool {
	return slices.ContainsFunc(r.tools, func(tool Tool) bool { return tool.Name == name && tool.Effect.Writes })
}

// NamesByToolset returns the names of all tools, switched on or not.
func (r *Registry) NamesByToolset() map[string][]string {
	names := map[string][]string{}
	for _, tool := range r.tools {
		for _, set := range tool.Toolsets {
			names[string(set)] = append(names[string(set)], tool.Name)
		}
	}
	return names
}

// Definitions returns the tools on offer as tools/list shows them.
func (r *Registry) Definitions(ctx context.Context) []*mcp.Tool {
	definitions := []*mcp.Tool{}
	for _, tool := range r.Tools(ctx) {
		definitions = append(definitions, tool.Definition())
	}
	return definitions
}

// Instructions tells a model how the tools on offer fit together.
func (r *Registry) Instructions(ctx context.Context) string {
	parts := []string{generalInstructions}
	for _, set := range toolsets {
		if slices.Contains(r.selection.Toolsets, set.name) && access.From(ctx).Reaches(string(set.name)) {
			parts = append(parts, set.instructions)
		}
	}
	return strings.Join(parts, "\n\n")
}

func (r *Registry) lookup(ctx context.Context, name string) (Tool, error) {
	caller := access.From(ctx)
	unknown := func() *problem.Error {
		return problem.New("unknown_tool", "Unknown tool: %s", sessionstore.Clip(name, quotedLength))
	}
	var withheld error
	for _, tool := range r.tools {
		switch {
		case tool.Name != name:
		case r.selection.offers(tool, caller):
			return tool, nil
		case r.selection.offers(tool, access.Local):
			return Tool{}, problem.New(problem.Forbidden, "Profile %q is not allowed to call tool %q", caller.Profile, name).
				WithHint("tools/list has what it may call. The server's policy decides.")
		case r.selection.includes(tool, access.Local):
			withheld = unknown().WithHint("It writes, and the server runs with --read-only.")
		default:
			withheld = unknown().WithHint("It is in the %s toolset, which --toolsets leaves out.", tool.Toolsets[0])
		}
	}
	if withheld != nil {
		return Tool{}, withheld
	}
	var names []string
	for _, tool := range r.Tools(ctx) {
		names = append(names, tool.Name)
	}
	return Tool{}, unknown().WithHint("The tools are: %s.", strings.Join(names, ", "))
}
