package tools

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/hermes-mcp/hermes-mcp/internal/opencode"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
	"github.com/hermes-mcp/hermes-mcp/sessionstore"
)

func opencodeTools(executor *opencode.Executor) []Tool {
	h := opencodeHandlers{executor}
	tool := func(name string, effect Effect, description string) Tool {
		return Tool{Name: name, Description: description, Toolsets: []Toolset{OpenCode}, Effect: effect, Structured: true}
	}
	runs := Effect{Writes: true, Destructive: true, OpenWorld: true}
	return []Tool{
		define(tool("health", reads, "Say whether coding tasks can run, and what to fix if not."),
			func(context.Context, struct{}) (opencode.Health, error) { return h.Health(), nil }),
		define(tool("list_targets", reads, "List the repositories that take coding tasks. Use a target_id with run_task or submit_task."), h.targets),
		define(tool("get_target", reads, "Show one target, with its state: idle, busy, degraded or offline."),
			func(_ context.Context, in oneTarget) (opencode.Target, error) {
				return h.Target(strings.TrimSpace(in.TargetID))
			}),
		define(tool("create_task", Effect{Writes: true}, "Store a coding task without starting it. Start it with submit_task(task_id)."), h.create),
		define(tool("submit_task", runs, "Start a coding task in the background, and follow it with get_task. "+
			"Give target_id, text and directory, or only the task_id from create_task."), h.submit),
		define(tool("run_task", runs, "Run a coding task with OpenCode and wait for it. Check the result's status: a failed task is a normal result. "+
			"Give target_id, text and directory, or only the task_id from create_task."), h.run),
		define(tool("get_task", reads, "Show a coding task's status, summary, error and changed files. Page through a long summary with offset."), h.get),
		define(tool("cancel_task", Effect{Writes: true, Destructive: true, Idempotent: true}, "Stop a coding task and all its processes. Files it has changed stay changed."), h.cancel),
		define(tool("get_artifacts", reads, "List the files that a finished task added, modified or deleted."), h.artifacts),
	}
}

func executorChecks(ctx context.Context, executor *opencode.Executor) (checks []Check) {
	health := executor.Health()
	if err := executor.CheckProgram(ctx); err != nil {
		checks = []Check{{"opencode", Failed, err.Error(), "Check --opencode-bin."}}
	}
	for _, fault := range health.Problems {
		checks = append(checks, Check{Name: "opencode", Status: Failed, Detail: fault})
	}
	if checks == nil {
		checks = []Check{{Name: "opencode", Status: OK, Detail: fmt.Sprintf("executor %s; %d targets, %d busy; state in %s", health.Mode, health.Targets, health.Running, health.StateDir)}}
	}
	return checks
}

type opencodeHandlers struct{ *opencode.Executor }

type oneTarget struct {
	TargetID string `arg:"target_id,required"`
}

type oneCodingTask struct {
	TaskID string `arg:"task_id,required" doc:"From create_task or submit_task"`
}

type partOfCodingTask struct {
	oneCodingTask
	fromOffset
}

type runOptions struct {
	SessionID string `arg:"session_id" max:"200" doc:"metadata.session_id of an earlier task in the same directory, to continue it"`
	Agent     string `arg:"agent" max:"200" doc:"An OpenCode agent, such as build or plan"`
	TimeoutMS int64  `arg:"timeout_ms" default:"300000" doc:"1 to 86400000; under a second counts as one"`
}

type newCodingTask struct {
	oneTarget
	Text      string `arg:"text,required" max:"20000" doc:"What OpenCode is to do"`
	Directory string `arg:"directory,required" doc:"The target's repo_path or a folder in it; . is repo_path"`
	runOptions
}

// codingTask is a newCodingTask, or the id of one.
type codingTask struct {
	TargetID  string `arg:"target_id"`
	Text      string `arg:"text" max:"20000" doc:"What OpenCode is to do"`
	Directory string `arg:"directory" doc:"The target's repo_path or a folder in it; . is repo_path"`
	runOptions
	TaskID string `arg:"task_id" doc:"A task from create_task, in place of all other arguments"`
}

func (in codingTask) task() (opencode.Task, error) {
	const defaultRun, longestRun = 300_000, 24 * 60 * 60 * 1000
	trim := strings.TrimSpace
	request := opencode.Request{
		TargetID: trim(in.TargetID), Text: trim(in.Text), Directory: trim(in.Directory), SessionID: trim(in.SessionID), Agent: trim(in.Agent), TimeoutMS: in.TimeoutMS,
	}
	var faults []string
	for _, rule := range []struct {
		broken bool
		fault  string
	}{
		{request.TargetID == "", "target_id is required"}, {request.Text == "", "text is required"}, {request.Directory == "", "directory is required"},
		{in.TimeoutMS < 1 || in.TimeoutMS > longestRun, "timeout_ms must be > 0 and at most a day"},
	} {
		if rule.broken {
			faults = append(faults, rule.fault)
		}
	}
	if id := trim(in.TaskID); id != "" {
		if request == (opencode.Request{TimeoutMS: defaultRun}) {
			return opencode.Task{ID: id}, nil
		}
		faults = []string{"task_id comes with the arguments of a new task"}
	}
	if faults != nil {
		return opencode.Task{}, problem.New(problem.InvalidArgument, "%s", strings.Join(faults, "; ")).WithHint("Give target_id, text and directory, or only a task_id.")
	}
	return opencode.Draft(request), nil
}

// shownTask is a task that can give up parts of itself to fit a result.
type shownTask struct {
	opencode.Task
	TextLength     int `json:"text_length,omitempty"`
	ArtifactsTotal int `json:"artifacts_total,omitempty"`
	SummaryLength  int `json:"summary_length,omitempty"`
	NextOffset     int `json:"next_offset,omitempty"`

	summary textPage
}

func showTask(task opencode.Task, offset int) *shownTask {
	shown := &shownTask{Task: task, summary: newTextPage(task.Summary, offset)}
	shown.showSummary()
	return shown
}

func (t *shownTask) showSummary() {
	if t.Summary, t.NextOffset = t.summary.Content, t.summary.NextOffset; t.NextOffset+t.summary.offset > 0 {
		t.SummaryLength = t.summary.Length
	}
}

func (t *shownTask) shrink(ratio float64) bool {
	const fewArtifacts = 10
	if len(t.Artifacts) > fewArtifacts {
		t.Artifacts, t.ArtifactsTotal = t.Artifacts[:fewArtifacts], len(t.Artifacts)
		return true
	}
	if kept := sessionstore.Clip(t.Text, shownText); kept != t.Text {
		t.Text, t.TextLength = kept, utf8.RuneCountInString(t.Text)
		return true
	}
	defer t.showSummary()
	return t.summary.shrink(ratio)
}

func (h opencodeHandlers) create(_ context.Context, in newCodingTask) (*shownTask, error) {
	task, err := codingTask{TargetID: in.TargetID, Text: in.Text, Directory: in.Directory, runOptions: in.runOptions}.task()
	if err == nil {
		task, err = h.Create(task)
	}
	return showTask(task, 0), err
}

func (h opencodeHandlers) submit(ctx context.Context, in codingTask) (*shownTask, error) {
	task, err := in.task()
	if err == nil {
		task, _, err = h.Submit(context.WithoutCancel(ctx), task, func(string) {})
	}
	return showTask(task, 0), err
}

func (h opencodeHandlers) run(ctx context.Context, in codingTask) (*shownTask, error) {
	task, err := in.task()
	if err != nil {
		return nil, err
	}
	task, done, err := h.Submit(ctx, task, progressOfCall(ctx))
	if err == nil {
		<-done
		task, err = h.Task(task.ID)
	}
	return showTask(task, 0), err
}

func (h opencodeHandlers) get(_ context.Context, in partOfCodingTask) (*shownTask, error) {
	task, err := h.Task(strings.TrimSpace(in.TaskID))
	return showTask(task, in.Offset), err
}

func (h opencodeHandlers) cancel(ctx context.Context, in oneCodingTask) (*shownTask, error) {
	task, err := h.Cancel(ctx, strings.TrimSpace(in.TaskID))
	return showTask(task, 0), err
}

// executorList is a page of targets or of artifacts.
type executorList struct {
	offsetPage
	Targets   []opencode.Target   `json:"targets,omitzero"`
	Artifacts []opencode.Artifact `json:"artifacts,omitzero"`
}

const executorPage = 200

func (l *executorList) shrink(ratio float64) bool {
	return shrinkList(&l.Targets, &l.offsetPage, ratio) || shrinkList(&l.Artifacts, &l.offsetPage, ratio)
}

func (h opencodeHandlers) targets(_ context.Context, in fromOffset) (*executorList, error) {
	targets, err := h.Targets()
	list := &executorList{}
	list.Targets, list.offsetPage = pageOf(targets, in.Offset, executorPage)
	return list, err
}

func (h opencodeHandlers) artifacts(_ context.Context, in partOfCodingTask) (*executorList, error) {
	task, err := h.Task(strings.TrimSpace(in.TaskID))
	list := &executorList{}
	list.Artifacts, list.offsetPage = pageOf(task.Artifacts, in.Offset, executorPage)
	return list, err
}
