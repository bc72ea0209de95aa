// Package tools is the MCP surface: every tool as a value, one registry that
// selects among them, and one adapter that runs them.
//
// To add a toolset, write a function that returns its Tool values and list it
// in All. Arguments, schemas, errors, the size budget, --read-only and
// docs/tools.md all follow from the values.
package tools

import (
	"context"
	"reflect"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Effect says what a tool does to the world. Annotations and --read-only follow from it.
type Effect struct {
	Writes bool
	// Destructive tools may change or remove what exists, not only add.
	Destructive bool
	Idempotent  bool
	// OpenWorld tools reach people or systems beyond the Hermes home.
	OpenWorld bool
}

var reads = Effect{Idempotent: true}

// Tool is one callable tool.
type Tool struct {
	Name        string
	Title       string
	Description string
	// Toolsets lists the toolsets that offer it; any one is enough.
	Toolsets []Toolset
	Effect   Effect
	Meta     map[string]any
	// Structured tools give their result as structuredContent too.
	Structured bool

	// parameters is lazy because reflection for every tool would dominate start-up.
	parameters func() []parameter
	run        func(ctx context.Context, arguments []byte) (any, error)
}

// define completes tool with a handler. The fields of In are the tool's
// arguments, described by the tags that parameter documents.
func define[In, Out any](tool Tool, handler func(context.Context, In) (Out, error)) Tool {
	tool.parameters = sync.OnceValue(func() []parameter { return parametersOf(reflect.TypeFor[In]()) })
	tool.run = func(ctx context.Context, arguments []byte) (any, error) {
		var in In
		if err := decodeArguments(arguments, tool.parameters(), reflect.ValueOf(&in).Elem()); err != nil {
			return nil, err
		}
		return handler(ctx, in)
	}
	return tool
}

type progressKey struct{}

// WithProgress returns a context whose call tells report what it is doing. report must not block.
func WithProgress(ctx context.Context, report func(message string)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

func progressOfCall(ctx context.Context) func(string) {
	if report, ok := ctx.Value(progressKey{}).(func(string)); ok {
		return report
	}
	return func(string) {}
}

// Definition returns the tool as tools/list shows it.
func (t Tool) Definition() *mcp.Tool {
	schema := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, p := range t.parameters() {
		schema.Properties[p.name] = p.schema()
		schema.PropertyOrder = append(schema.PropertyOrder, p.name)
		if p.required {
			schema.Required = append(schema.Required, p.name)
		}
	}
	return &mcp.Tool{
		Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: schema, Meta: t.Meta,
		Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint:    !t.Effect.Writes,
			DestructiveHint: new(t.Effect.Destructive),
			IdempotentHint:  t.Effect.Idempotent,
			OpenWorldHint:   new(t.Effect.OpenWorld),
		},
	}
}
