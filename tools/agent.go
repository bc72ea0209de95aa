package tools

import (
	"context"
	"strings"
	"time"

	"github.com/hermes-mcp/hermes-mcp/events"
	"github.com/hermes-mcp/hermes-mcp/gatewayclient"
	"github.com/hermes-mcp/hermes-mcp/internal/access"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

const jobEnded events.Type = "job"

type agentHandlers struct{ Backends }

func agentTools(backends Backends) []Tool {
	h, sets := agentHandlers{backends}, []Toolset{Agent}
	stops := Effect{Writes: true, Destructive: true, Idempotent: true}
	return []Tool{
		define(Tool{
			Name: "hermes_ask", Title: "Ask Hermes", Toolsets: sets, Effect: Effect{Writes: true, Destructive: true, OpenWorld: true},
			Description: "Give the Hermes agent a prompt; it acts with its own tools, memory and shell. Returns its response, or else " +
				"a status of running (continue with hermes_check) or waiting_for_approval (see permissions_respond).",
		}, h.ask),
		define(Tool{
			Name: "hermes_check", Title: "Check a job", Toolsets: sets, Effect: reads,
			Description: "Get the status and response of a job from hermes_ask.",
		}, h.check),
		define(Tool{
			Name: "hermes_cancel", Title: "Cancel a job", Toolsets: sets, Effect: stops,
			Description: "Stop a job and any command it is running. What it has done stays done.",
		}, h.cancel),
		define(Tool{
			Name: "hermes_reset", Title: "Cancel all jobs", Toolsets: sets, Effect: stops,
			Description: "Stop all of your running jobs. Sessions keep their memory.",
		}, h.reset),
	}
}

type jobHeader struct {
	JobID     string `json:"job_id"`
	SessionID string `json:"session_id"`
	Status    string `json:"status"`
	Error     string `json:"error,omitempty"`
}

func headerOfJob(job gatewayclient.Job) jobHeader {
	return jobHeader{job.ID, job.Session, job.Status, sessionstore.Clip(job.Error, 1000)}
}

type jobDetail struct {
	jobHeader
	job gatewayclient.Job
}

// JobEvent announces that a job ended.
func JobEvent(job gatewayclient.Job) events.Event {
	job.Response = "" // hermes_check has it
	return events.Event{Type: jobEnded, Detail: &jobDetail{headerOfJob(job), job}}
}

type jobAnswer struct {
	jobHeader
	Response string `json:"response,omitempty"`
	// Length and NextOffset are set while the response goes on.
	Length     int           `json:"length,omitempty"`
	NextOffset int           `json:"next_offset,omitempty"`
	Approvals  []approvalRow `json:"approvals,omitempty"`
	HasMore    bool          `json:"has_more,omitempty"`
	Cursor     int64         `json:"cursor,omitempty"`

	text textPage
}

func (h agentHandlers) answer(job gatewayclient.Job, offset int) *jobAnswer {
	answer := &jobAnswer{jobHeader: headerOfJob(job), Approvals: h.ApprovalRules.rows(job.Approvals), text: newTextPage(job.Response, offset)}
	answer.showText()
	return answer
}

func (a *jobAnswer) showText() {
	if a.Response, a.NextOffset = a.text.Content, a.text.NextOffset; a.NextOffset > 0 {
		a.Length, a.HasMore = a.text.Length, true
	}
}

func (a *jobAnswer) shrink(ratio float64) bool {
	if keep, ok := fewer(len(a.Approvals), ratio); ok {
		a.Approvals, a.HasMore = a.Approvals[:keep], true // permissions_list_open has the rest
		return true
	}
	defer a.showText()
	return a.text.shrink(ratio)
}

type askArguments struct {
	Prompt    string `arg:"prompt,required" max:"500000" doc:"What to ask or have done"`
	SessionID string `arg:"session_id" doc:"A name of your choice, or an earlier result's: asks that share it remember each other"`
	Profile   string `arg:"profile" doc:"Another Hermes profile; hermes_status lists them"`
	Wait      *int   `arg:"wait_seconds" clamp:"0,3600" doc:"How long to wait for the response; 45 by default"`
}

func (h agentHandlers) ask(ctx context.Context, in askArguments) (*jobAnswer, error) {
	switch {
	case strings.TrimSpace(in.Prompt) == "":
		return nil, problem.New(problem.InvalidArgument, "prompt is empty").WithHint("Say what Hermes should do.")
	case len(in.SessionID) > gatewayclient.MaxSessionName:
		return nil, problem.New(problem.InvalidArgument, "session_id is longer than %d bytes", gatewayclient.MaxSessionName).WithHint("Choose a short name.")
	}
	wait := h.Agent.Settings.DefaultWait()
	if in.Wait != nil {
		wait = time.Duration(*in.Wait) * time.Second
	}
	cursor := h.cursorNow(ctx)
	job, err := h.Agent.Ask(ctx, access.From(ctx).ID, in.Prompt, in.SessionID, in.Profile, wait)
	if err != nil {
		return nil, err
	}
	answer := h.answer(job, 0)
	answer.Cursor = cursor
	return answer, nil
}

type ofJob struct {
	JobID string `arg:"job_id,required" doc:"From hermes_ask"`
}

type checkArguments struct {
	ofJob
	Wait int `arg:"wait_seconds" default:"0" clamp:"0,3600" doc:"How long to wait for it to end"`
	fromOffset
}

func (h agentHandlers) check(ctx context.Context, in checkArguments) (*jobAnswer, error) {
	h.Follow(ctx)
	job, err := h.Agent.Check(ctx, access.From(ctx).ID, strings.TrimSpace(in.JobID), time.Duration(in.Wait)*time.Second)
	return h.answer(job, in.Offset), err
}

func (h agentHandlers) cancel(ctx context.Context, in ofJob) (*jobAnswer, error) {
	job, err := h.Agent.Cancel(ctx, access.From(ctx).ID, strings.TrimSpace(in.JobID))
	return h.answer(job, 0), err
}

type stoppedJobs struct {
	Count int         `json:"count"`
	Jobs  []jobHeader `json:"jobs"`
}

func (h agentHandlers) reset(ctx context.Context, _ struct{}) (*stoppedJobs, error) {
	jobs, err := h.Agent.Reset(ctx, access.From(ctx).ID)
	stopped := &stoppedJobs{Count: len(jobs), Jobs: []jobHeader{}}
	for _, job := range jobs {
		stopped.Jobs = append(stopped.Jobs, headerOfJob(job))
	}
	return stopped, err
}
