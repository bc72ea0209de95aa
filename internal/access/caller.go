// Package access says who is calling, and what they may do.
package access

import (
	"context"
	"slices"

	"github.com/tidwall/match"
)

// boardToolset is all that a profile reaches unless it says otherwise.
const boardToolset = "board"

// Caller is whoever made a request.
type Caller struct {
	// ID stays the same across restarts, and is no secret.
	ID string
	// Profile is the policy's name for the caller; "" for Local.
	Profile string
	// grant is nil for Local, who may do anything.
	grant *Grant
}

// Local is the person who started this process.
var Local = Caller{ID: "local"}

// Grant is what a profile may call.
type Grant struct {
	// Tools are globs over the names of the tools in Toolsets.
	Tools    []string `yaml:"tools"`
	Toolsets []string `yaml:"toolsets"`
	ReadOnly bool     `yaml:"read_only"`
}

func (g Grant) boardOnly() bool {
	return !slices.ContainsFunc(g.Toolsets, func(set string) bool { return set != boardToolset })
}

// Remote reports whether a policy binds the caller.
func (c Caller) Remote() bool { return c.grant != nil }

// Reaches reports whether the caller may have anything to do with a toolset.
func (c Caller) Reaches(toolset string) bool {
	return c.grant == nil || matchesAny(c.grant.Toolsets, toolset) || len(c.grant.Toolsets) == 0 && toolset == boardToolset
}

// May reports whether the caller may call a tool of a toolset that it Reaches.
func (c Caller) May(tool string, writes bool) bool {
	return c.grant == nil || matchesAny(c.grant.Tools, tool) && (!writes || !c.grant.ReadOnly)
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return match.Match(name, glob) })
}

type callerKey struct{}

// With returns a context for caller's request.
func With(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// From returns the caller of a request; Local unless With named another.
func From(ctx context.Context) Caller {
	if caller, ok := ctx.Value(callerKey{}).(Caller); ok {
		return caller
	}
	return Local
}
