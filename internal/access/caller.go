// Package access says who is calling, and what they may do.
package access

import "context"

// Caller is whoever made a request.
type Caller struct {
	// ID stays the same across restarts, and is no secret.
	ID string
	// Profile is the policy's name for the caller; "" for Local.
	Profile string
}

// Local is the person who started this process.
var Local = Caller{ID: "local"}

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
