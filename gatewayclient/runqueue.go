package gatewayclient

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// expiryMargin is how close to its time-out, in seconds, an approval may already have given way to the next.
const expiryMargin = 2

// runQueue tracks a run's approvals where no companion sees them. The API has
// no ids and answers the oldest, so this must know which that is, or refuse.
type runQueue struct {
	run *run

	mu        sync.Mutex
	streaming bool
	// open holds the approvals, oldest first.
	open []Approval
	// toolsRunning counts the tools that have started and not ended. A time-out
	// has no event of its own, but with none running nothing can be waiting.
	toolsRunning int
	// ownAnswers counts our answers that the stream has yet to echo.
	ownAnswers int
	issued     int
}

// setStreaming(false) gives up what was seen, since the queue can now change unnoticed.
func (q *runQueue) setStreaming(streaming bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.streaming = streaming
	q.closeOldest(len(q.open), OutcomeUnknown)
}

// closeOldest needs the lock.
func (q *runQueue) closeOldest(count int, outcome string) {
	count = min(count, len(q.open))
	for _, approval := range q.open[:count] {
		q.run.agent.approvals.close(approval.ID, outcome)
	}
	q.open = q.open[count:]
}

func (q *runQueue) observe(ctx context.Context, event gjson.Result) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch event.Get("event").Str {
	case "tool.started":
		q.toolsRunning++
	case "tool.completed":
		if q.toolsRunning = max(q.toolsRunning-1, 0); q.toolsRunning == 0 && len(q.open) > 0 {
			if q.run.state().Status == StatusRunning {
				q.closeOldest(len(q.open), OutcomeTimeout)
			}
			q.closeOldest(len(q.open), Deny) // a stop denies them
		}
	case "approval.responded":
		if q.ownAnswers > 0 {
			q.ownAnswers--
		} else {
			q.closeOldest(max(1, int(event.Get("resolved").Int())), outcomeOf(event.Get("choice").Str))
		}
	case "approval.request":
		q.issued++
		approval := Approval{
			ID: fmt.Sprint(q.run.id, "-", q.issued), Command: event.Get("command").Str, Description: event.Get("description").Str,
			CreatedAt: event.Get("timestamp").Float(), Choices: choices(event.Get(`choices.#(=="always")`).Exists()),
		}
		if strings.Contains(approval.Command, "***") {
			approval.Note = "Hermes redacted part of the command, and *** can stand for code."
		}
		if timeout := q.run.server.approvalTimeout; timeout > 0 {
			approval.ExpiresAt = approval.CreatedAt + timeout
		}
		q.add(ctx, approval)
	}
}

// add needs the lock.
func (q *runQueue) add(ctx context.Context, approval Approval) {
	job := q.run.state()
	approval.SessionKey, approval.JobID, approval.owner, approval.queue = q.run.id, job.ID, job.owner, q
	if q.run.agent.approvals.addFromRun(ctx, approval) {
		q.open = append(q.open, approval)
	}
}

// reconcile brings the queue in line with the run's status.
func (q *runQueue) reconcile(ctx context.Context, job Job, status gjson.Result) {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := status.Get("status").Str == StatusApproval && status.Get("last_event").Str == "approval.request"
	unseenID := fmt.Sprintf("%s-at-%.0f", q.run.id, status.Get("updated_at").Float()*1000)
	switch {
	case job.Status == StatusCancelled:
		q.closeOldest(len(q.open), Deny)
	case job.Status == StatusLost:
		q.closeOldest(len(q.open), OutcomeGatewayStopped)
	case job.Ended():
		q.closeOldest(len(q.open), OutcomeTimeout)
	case q.streaming:
		q.closeExpired()
	case len(q.open) == 0 || !waiting || q.open[0].ID != unseenID:
		if q.closeOldest(len(q.open), OutcomeUnknown); waiting {
			q.add(ctx, Approval{
				ID: unseenID, CreatedAt: status.Get("updated_at").Float(), Choices: []string{Deny},
				Note: "This server did not see the command, so it can only be denied. The companion would show it.",
			})
		}
	}
}

func (q *runQueue) closeExpired() {
	for len(q.open) > 0 && q.open[0].ExpiresAt > 0 && q.open[0].ExpiresAt+expiryMargin < unixNow() {
		q.closeOldest(1, OutcomeTimeout)
	}
}

func unixNow() float64 { return float64(time.Now().UnixMilli()) / 1000 }

// answer reports whether it decided the approval, which has otherwise been closed.
func (q *runQueue) answer(ctx context.Context, id, decision string) (bool, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closeExpired()
	at := slices.IndexFunc(q.open, func(a Approval) bool { return a.ID == id })
	switch {
	case at < 0:
		return false, nil
	case at > 0:
		return false, problem.New(CodeNoCompanion, "Without the companion only a job's oldest approval can be answered").
			WithHint("Answer %s first.", q.open[0].ID)
	case decision != Deny && len(q.open) > 1 && q.open[0].ExpiresAt-expiryMargin < unixNow():
		return false, problem.New(CodeNoCompanion, "This approval may have timed out, and the answer would then allow the next command").
			WithHint("Deny it. The companion makes answers exact.")
	}
	reply, err := q.run.server.call(ctx, callTime, http.MethodPost, "/v1/runs/"+q.run.id+"/approval", map[string]string{"choice": hermesChoices[decision]})
	switch {
	case err != nil:
		return false, err
	case reply.Status == http.StatusConflict, reply.Status == http.StatusNotFound:
		q.closeOldest(len(q.open), OutcomeUnknown)
		return false, nil
	case !reply.OK():
		return false, refusal(reply)
	}
	q.ownAnswers++
	q.closeOldest(1, decision)
	return true, nil
}
