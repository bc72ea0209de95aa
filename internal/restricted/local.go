package restricted

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/kanban"
	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	// Author signs all that comes through the bridge.
	Author = "external-mcp"
	// DefaultSkill is forced on each task's worker.
	DefaultSkill = "kanban-team-workflow"
)

// visible lists the fields that a caller sees, which leaves out paths, hosts, pids and workers' errors.
var visible = map[string]string{
	"":         "id title body assignee status priority created_by created_at started_at completed_at result latest_summary",
	"comments": "author body created_at",
	"events":   "kind created_at run_id",
	"runs":     "id profile status outcome summary metadata started_at ended_at",
}

// Local is the Service of this machine's Hermes. Its errors say nothing about the machine; its log does.
type Local struct {
	Writer *kanban.Writer
	// Assignees are listed even if they have no task. Ready are those that the operator vouches for.
	Assignees, Ready []string
	// Skill is "" for none.
	Skill  string
	Logger *slog.Logger
}

func (l Local) hide(err *error) {
	if *err == nil || errors.Is(*err, context.Canceled) {
		return
	}
	switch code := problem.From(*err).Code; code {
	case problem.InvalidArgument, problem.IdempotencyConflict, problem.Forbidden:
	case problem.Busy:
		*err = problem.New(code, "The board is busy").WithHint("Nothing was changed. Try again.")
	case problem.NotFound:
		*err = problem.New(code, "No such board or task").WithHint("Check the id and the board.")
	case problem.OutcomeUnknown:
		l.Logger.Warn("a bridge write got no answer", "cause", *err)
		*err = problem.New(code, "Hermes did not confirm the change").WithHint("Repeat a create with the same key; read the task before repeating a comment.")
	default:
		l.Logger.Warn("a bridge call failed", "cause", *err)
		*err = problem.New("backend_error", "Hermes could not do it (%s)", code).WithHint("Nothing was changed. The operator's log has the cause.")
	}
}

// scratchBoard refuses a board on which Hermes would turn a scratch workspace into a worktree of a real repository.
func (l Local) scratchBoard(slug string) (*boardstore.Board, error) {
	board, err := l.Writer.Store.Board(slug)
	if err == nil && strings.TrimSpace(board.Metadata().Text("project_id")) != "" {
		err = problem.New(problem.Forbidden, "The board %q belongs to a project, so its tasks get no scratch workspace", slug).
			WithHint("The operator must allow a board that has no project.")
	}
	return board, err
}

// Agents implements Service.
func (l Local) Agents(ctx context.Context, slug string) (agents []Agent, err error) {
	defer l.hide(&err)
	board, err := l.scratchBoard(slug)
	if err != nil {
		return nil, err
	}
	stats, err := board.Stats(ctx)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(l.Assignees))) {
		_, onDisk := l.profile(name)
		agent := Agent{name, onDisk && slices.Contains(l.Ready, name), map[string]int64{}}
		maps.Copy(agent.Counts, stats.ByAssignee[name])
		agents = append(agents, agent)
	}
	return agents, err
}

func (l Local) profile(name string) (home hermeshome.Home, onDisk bool) {
	home, err := l.Writer.CLI.Home.WithProfile(name)
	if err == nil && name != hermeshome.DefaultProfile {
		_, err = os.Stat(home.Path("config.yaml"))
	}
	return home, err == nil
}

// Unskilled returns the assignees whose workers would fail for lack of the skill.
func (l Local) Unskilled() []string {
	return slices.DeleteFunc(slices.Clone(l.Assignees), func(name string) bool {
		home, _ := l.profile(name)
		found := l.Skill == ""
		_ = filepath.WalkDir(home.Path("skills"), func(path string, _ fs.DirEntry, _ error) error { // what cannot be read is not there
			if filepath.Base(path) == l.Skill {
				_, err := os.Stat(filepath.Join(path, "SKILL.md"))
				found = found || err == nil
			}
			return nil
		})
		return found
	})
}

// Create implements Service.
func (l Local) Create(ctx context.Context, in NewTask) (receipt Receipt, err error) {
	defer l.hide(&err)
	board, err := l.scratchBoard(in.Board)
	if err != nil {
		return receipt, err
	}
	// Keys are shared by the whole board, and Hermes returns whichever task has one.
	created, err := l.Writer.Create(ctx, board, kanban.NewTask{
		Title: in.Title, Body: in.Body, Assignee: in.Assignee, Key: Author + ":" + in.Key, Author: Author, Skills: strings.Fields(l.Skill),
	})
	if err != nil {
		return receipt, err
	}
	task, err := board.Task(ctx, created.ID)
	if err != nil {
		return receipt, problem.New(problem.OutcomeUnknown, "%v", err)
	}
	if task.Text("created_by") != Author {
		return receipt, keyTaken()
	}
	return Receipt{created.ID, board.Slug, task.Text("assignee"), task.Text("status"), created.Reused}, nil
}

// Task implements Service.
func (l Local) Task(ctx context.Context, slug, id string) (shown boardstore.Record, err error) {
	defer l.hide(&err)
	board, err := l.Writer.Store.Board(slug)
	if err != nil {
		return nil, err
	}
	task, err := board.Show(ctx, id)
	shown = only(task, "").With(boardstore.Record{"task_id": id, "board": slug})
	for list := range visible {
		if records, ok := task[list].([]boardstore.Record); ok {
			kept := make([]boardstore.Record, len(records))
			for i, record := range records {
				if kept[i] = only(record, list); list == "runs" {
					kept[i]["metadata"] = workersMetadata(record)
				}
			}
			shown[list] = kept
		}
	}
	return shown, err
}

// workersMetadata leaves out what Hermes itself writes about the host: all
// of a crashed run's metadata, and the paths of a completed one's artifacts.
func workersMetadata(run boardstore.Record) (metadata map[string]any) {
	if run.Text("outcome") == "completed" {
		text, _ := json.Marshal(run["metadata"]) // it was JSON
		_ = json.Unmarshal(text, &metadata)      // anything but an object is left out
		maps.DeleteFunc(metadata, func(key string, _ any) bool { return strings.HasSuffix(key, "artifacts") })
	}
	return metadata
}

func only(record boardstore.Record, list string) boardstore.Record {
	kept := boardstore.Record{}
	for name := range strings.FieldsSeq(visible[list]) {
		kept[name] = record[name]
	}
	return kept
}

// Comment implements Service.
func (l Local) Comment(ctx context.Context, slug, id, body string) (receipt Receipt, err error) {
	defer l.hide(&err)
	board, err := l.Writer.Store.Board(slug)
	if err == nil {
		_, err = l.Writer.Apply(ctx, board, id, kanban.Comment(Author, body))
	}
	if err != nil {
		return receipt, err
	}
	task, _ := board.Task(ctx, id) // the comment stands regardless
	return Receipt{TaskID: id, Board: slug, Assignee: task.Text("assignee"), Status: task.Text("status")}, nil
}
