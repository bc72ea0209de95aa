package tools

import (
	"encoding/json"
	"log/slog"
	"testing"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func registryOf(t *testing.T, names ...string) *Registry {
	sets, err := ParseToolsets(names)
	Must(t, err)
	return NewRegistry(All(Backends{Toolsets: sets}), Selection{Toolsets: sets}, slog.New(slog.DiscardHandler))
}

func TestSchemaSnapshots(t *testing.T) {
	for _, name := range ToolsetNames(false) {
		definitions, err := json.MarshalIndent(registryOf(t, name).Definitions(t.Context()), "", "  ")
		Must(t, err)
		Snapshot(t, string(definitions)+"\n", "testdata", "tools", name+".json")
	}
}

func TestReferenceIsCurrent(t *testing.T) {
	Snapshot(t, Reference(registryOf(t, ToolsetNames(true)...).tools), "docs", "tools.md")
}

func TestDefaultSurfaceFitsClients(t *testing.T) {
	registry := registryOf(t, ToolsetNames(true)...)
	listed, err := Encode(registry.Definitions(t.Context()))
	Must(t, err)
	if len(listed) >= 24_000 || len(registry.Instructions(t.Context())) > 2000 {
		t.Errorf("tools/list has %d bytes and the instructions %d", len(listed), len(registry.Instructions(t.Context())))
	}
	for _, tool := range registry.tools {
		Equal(t, tool.Name+" is described", tool.Description != "", true)
	}
}
