package gatewayclient

import (
	"context"
	"errors"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// Find returns an open approval of the viewer's, or says how it ended.
func (a *Approvals) Find(ctx context.Context, viewer Viewer, id string) (Approval, error) {
	open, blind := a.Open(ctx, viewer)
	for _, approval := range open {
		if approval.ID == id {
			return approval, nil
		}
	}
	if ended, ok := a.ended(ctx, id); ok && viewer.Sees(ended) {
		return Approval{}, alreadyResolved(ended)
	}
	missing := problem.New(problem.NotFound, "Approval not found: %.100s", id).
		WithHint("permissions_list_open has the open ones. None outlives a restart of the gateway.")
	if blind != nil {
		missing.Hint += " " + blind.Error()
	}
	return Approval{}, missing
}

// ended also knows approvals that ended before this server started, if the companion does.
func (a *Approvals) ended(ctx context.Context, id string) (Approval, bool) {
	a.applying.Lock()
	defer a.applying.Unlock()
	a.mu.Lock()
	ended, ok := a.closed.Peek(id)
	a.mu.Unlock()
	if record, recorded := a.latest.Closed[id]; !ok && recorded {
		ended = Approval{ID: id, SessionKey: record.SessionKey, Outcome: outcomeOf(record.Outcome)}
		ok = a.attribute(ctx, a.gateway.link(), &ended)
	}
	return ended, ok
}

func alreadyResolved(ended Approval) error {
	failure := problem.New("already_resolved", "Approval %s had already ended, with the outcome %s", ended.ID, ended.Outcome).
		WithHint("Your answer had no effect.")
	failure.Outcome = ended.Outcome
	return failure
}

// Answer decides exactly this approval, with one of its Choices. The reason
// goes to the model with a denial; reasonLost says that the route cannot carry it.
func (a *Approvals) Answer(ctx context.Context, approval Approval, decision, reason string) (reasonLost bool, err error) {
	var answered bool
	if approval.queue != nil {
		answered, err = approval.queue.answer(ctx, approval.ID, decision)
	} else {
		answered, err = a.answerInGateway(ctx, approval.ID, decision, reason)
	}
	if err == nil && !answered {
		ended, ok := a.ended(ctx, approval.ID)
		if !ok {
			ended = Approval{ID: approval.ID, Outcome: OutcomeUnknown}
		}
		err = alreadyResolved(ended)
	}
	return approval.queue != nil && reason != "", err
}

func (a *Approvals) answerInGateway(ctx context.Context, id, decision, reason string) (bool, error) {
	link := a.gateway.link()
	snapshot, err := link.Answer(ctx, id, hermesChoices[decision], reason)
	switch {
	case errors.Is(err, companion.ErrRefused):
		return false, a.gateway.explain(err)
	case err != nil && !errors.Is(err, companion.ErrAbsent):
		return false, problem.New(problem.OutcomeUnknown, "The gateway did not confirm the answer: %v", err).
			WithHint("The approval_resolved event has the outcome.")
	}
	a.apply(ctx, link, snapshot)
	return snapshot.Answered, nil
}
