package tools

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

// Selection says which tools to offer.
type Selection struct {
	Toolsets []Toolset
	// ReadOnly leaves out every tool that writes.
	ReadOnly bool
}

func (s Selection) includes(tool Tool) bool {
	return slices.ContainsFunc(tool.Toolsets, func(set Toolset) bool { return slices.Contains(s.Toolsets, set) })
}

func (s Selection) offers(tool Tool) bool {
	return s.includes(tool) && (!s.ReadOnly || !tool.Effect.Writes)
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

// Tools returns the tools on offer.
func (r *Registry) Tools() []Tool {
	return slices.DeleteFunc(slices.Clone(r.tools), func(tool Tool) bool { return !r.selection.offers(tool) })
}

// Definitions returns the tools on offer as tools/list shows them.
func (r *Registry) Definitions() []*mcp.Tool {
	definitions := []*mcp.Tool{}
	for _, tool := range r.Tools() {
		definitions = append(definitions, tool.Definition())
	}
	return definitions
}

// Instructions tells a model how the tools on offer fit together.
func (r *Registry) Instructions() string {
	parts := []string{generalInstructions}
	for _, set := range toolsets {
		if slices.Contains(r.selection.Toolsets, set.name) {
			parts = append(parts, set.instructions)
		}
	}
	return strings.Join(parts, "\n\n")
}

func (r *Registry) lookup(name string) (Tool, error) {
	unknown := func() *problem.Error {
		return problem.New("unknown_tool", "Unknown tool: %s", sessionstore.Clip(name, quotedLength))
	}
	var withheld error
	for _, tool := range r.tools {
		switch {
		case tool.Name != name:
		case r.selection.offers(tool):
			return tool, nil
		case r.selection.includes(tool):
			withheld = unknown().WithHint("It writes, and the server runs with --read-only.")
		default:
			withheld = unknown().WithHint("It is in the %s toolset, which --toolsets leaves out.", tool.Toolsets[0])
		}
	}
	if withheld != nil {
		return Tool{}, withheld
	}
	var names []string
	for _, tool := range r.Tools() {
		names = append(names, tool.Name)
	}
	return Tool{}, unknown().WithHint("The tools are: %s.", strings.Join(names, ", "))
}
