// Package problem defines the error that reaches a person or a model: what
// went wrong, a stable code, and what to do about it.
package problem

import (
	"errors"
	"fmt"
)

// Codes that more than one package reports.
const (
	InvalidArgument     = "invalid_argument"
	NotFound            = "not_found"
	Forbidden           = "forbidden"
	Unauthorized        = "unauthorized"
	Busy                = "busy"
	IdempotencyConflict = "idempotency_conflict"
	Internal            = "internal"
	// OutcomeUnknown is for a change that may or may not have been made.
	OutcomeUnknown = "outcome_unknown"
	// NotConfigured is for a feature that lacks a setting, and Unreachable for
	// a program that is not running. Nothing was changed.
	NotConfigured = "not_configured"
	Unreachable   = "unreachable"
)

// Error is a failure that its reader can act on. Its JSON form is the body of
// a failed tool call.
type Error struct {
	Message string `json:"error"`
	Code    string `json:"code"`
	Hint    string `json:"hint,omitempty"`
	// Candidates are what an unknown or ambiguous name could have meant.
	Candidates []string `json:"candidates,omitempty"`
	// Outcome says how something ended before the call could act on it.
	Outcome string `json:"outcome,omitempty"`
}

// New returns an Error with a formatted message and no hint.
func New(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint sets the remedy and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string {
	if e.Hint == "" {
		return e.Message
	}
	return e.Message + ". " + e.Hint
}

// From returns the Error in err's chain, or describes err as an internal failure.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return New(Internal, "%v", err)
}

// Is reports whether err is an Error with the given code.
func Is(err error, code string) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && known.Code == code
}
