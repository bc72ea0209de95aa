// Package opencode runs coding tasks with the OpenCode CLI, on this machine,
// and keeps their records. Several processes can share one state folder.
package opencode

import (
	"regexp"
	"strings"
	"sync"
	"time"
)

// A task's statuses.
const (
	Queued    = "queued"
	Running   = "running"
	Succeeded = "succeeded"
	Failed    = "failed"
	Cancelled = "cancelled"
)

// An ending is a task's final dispatch_status.
type ending string

const (
	completed       ending = "completed"
	failed          ending = "failed"
	neverStarted    ending = "failed_before_completion"
	interrupted     ending = "interrupted_on_startup"
	cancelledBefore ending = "cancelled_before_dispatch"
	cancelledDuring ending = "cancelled_during_execution"
)

var statusAfter = map[ending]string{
	completed: Succeeded, failed: Failed, neverStarted: Failed, interrupted: Failed, cancelledBefore: Cancelled, cancelledDuring: Cancelled,
}

// Task is the record of one request. Its JSON is also how it is stored.
type Task struct {
	ID              string         `json:"task_id"`
	TargetID        string         `json:"target_id"`
	Text            string         `json:"text"`
	Directory       string         `json:"directory"`
	Status          string         `json:"status"`
	SubmittedAt     string         `json:"submitted_at"`
	StartedAt       *string        `json:"started_at"`
	CompletedAt     *string        `json:"completed_at"`
	Summary         string         `json:"summary"`
	Error           *string        `json:"error"`
	Artifacts       []Artifact     `json:"artifacts"`
	Metadata        map[string]any `json:"metadata"`
	CancelRequested bool           `json:"cancel_requested"`
}

// Finished reports whether the task can no longer change.
func (t Task) Finished() bool { return t.Status != Queued && t.Status != Running }

func (t Task) note(name string) string {
	text, _ := t.Metadata[name].(string)
	return text
}

func now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000000-07:00") }

var (
	anyPrefix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^oc@[^@\s]+@\S+:(\s+|$)`) })
	secrets   = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(authorization:\s*bearer\s+|(?:token|api[_-]?key|secret)=)(?:"[^"\n]*"|'[^'\n]*'|[^\s=,;&)"'][^\s,;&)"']*)`)
	})
)

// signed returns OpenCode's words after the task's prefix, without evident secrets.
func (t Task) signed(words string) string {
	if words == "" {
		return ""
	}
	words = secrets().ReplaceAllString(anyPrefix().ReplaceAllString(words, ""), "$1[REDACTED]")
	return strings.TrimSpace(t.note("execution_prefix") + " " + words)
}

// end gives the task its final status. cause is "" for a success.
func (t *Task) end(how ending, answer, cause string) {
	t.Status, t.CompletedAt, t.Summary, t.Metadata["dispatch_status"] = statusAfter[how], new(now()), t.signed(answer), string(how)
	if cause != "" {
		t.Error = new(t.signed(cause))
	}
	if t.Status == Cancelled {
		t.CancelRequested, t.Metadata["cancelled"] = true, true
	}
	if how == cancelledBefore {
		t.Metadata["execution_handle"] = "cancelled:" + t.ID
	}
}

// interrupt ends a task whose server died.
func (t *Task) interrupt() {
	t.end(interrupted, "", "")
	t.Error, t.Metadata["recovered_on_startup_at"] = new("The task was interrupted: its server stopped before it was complete."), now()
}
