// Package kanban changes boards through Hermes: by the dashboard's REST API
// where that means the same as the CLI, and by `hermes kanban` otherwise.
package kanban

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/boardstore"
	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The routes that a write can take.
const (
	RouteREST = "rest"
	RouteCLI  = "cli"
)

const (
	// CodeRefused is the problem code of a change that Hermes would not make.
	CodeRefused = "refused"
	// MaxTextBytes keeps any text within what one argument can hold, on both routes alike.
	MaxTextBytes = 128_000
	// DefaultTimeout is how long a write may take.
	DefaultTimeout = 40 * time.Second
	// modelTime is added for a write that waits on a model.
	modelTime = 2 * time.Minute
)

// Writer changes the boards of a Store.
type Writer struct {
	Store   *boardstore.Store
	CLI     hermeshome.CLI
	Timeout time.Duration

	dashboard *connection
}

// NewWriter returns a Writer that prefers dashboard.
func NewWriter(store *boardstore.Store, cli hermeshome.CLI, dashboard Dashboard) *Writer {
	return &Writer{Store: store, CLI: cli, Timeout: DefaultTimeout, dashboard: &connection{Dashboard: dashboard, home: cli.Home, store: store}}
}

// ProbeDashboard returns its address, and why writes cannot use it, if so.
func (w *Writer) ProbeDashboard(ctx context.Context) (string, error) {
	w.dashboard.setTrusted(false, time.Time{})
	api, err := w.dashboard.open(ctx)
	return api.URL, err
}

// ProbeCLI says why writes cannot use the CLI, if so.
func (w *Writer) ProbeCLI(ctx context.Context) error {
	_, err := w.runCLI(ctx, write{verb: "--help", success: "usage:"})
	return err
}

type object = map[string]any

// write is one change, spelt for each route.
type write struct {
	board *boardstore.Board
	// method is "" if REST lacks the change or means something else by it.
	method, path string
	query        url.Values
	body         object

	verb string
	// flags have the form --name=value; operands come after --.
	flags, operands []string
	// success starts a line of the CLI's output, unless that is JSON. Old releases exit 0 on a refusal.
	success string

	asksModel bool
}

// Done describes a change that was made.
type Done struct {
	Route string
	// Answer is what Hermes said, if that was JSON.
	Answer gjson.Result
}

func (w *Writer) limit(change write) time.Duration {
	if change.asksModel {
		return w.Timeout + modelTime
	}
	return w.Timeout
}

func (w *Writer) do(ctx context.Context, change write) (Done, error) {
	texts := slices.Clone(change.operands)
	for _, flag := range change.flags {
		_, value, _ := strings.Cut(flag, "=")
		texts = append(texts, value)
	}
	for _, text := range texts {
		if len(text) > MaxTextBytes || strings.ContainsRune(text, 0) {
			return Done{}, problem.New(problem.InvalidArgument, "A text is over %d bytes or holds a NUL character", MaxTextBytes).
				WithHint("Shorten it, or put it in a file and name that.")
		}
	}
	var noDashboard error
	if change.method != "" {
		done, ran, err := w.callREST(ctx, change)
		if ran {
			return done, err
		}
		noDashboard = err
	}
	done, err := w.runCLI(ctx, change)
	if noDashboard != nil && problem.Is(err, problem.NotConfigured) {
		problem.From(err).Hint += " The dashboard cannot be used either: " + noDashboard.Error()
	}
	return done, err
}

// callREST reports whether the request can have run. If not, the CLI is safe.
func (w *Writer) callREST(ctx context.Context, change write) (done Done, ran bool, err error) {
	api, err := w.dashboard.open(ctx)
	if err != nil {
		return done, false, err
	}
	query := change.query
	if query == nil {
		query = url.Values{}
	}
	if change.board != nil {
		query.Set("board", change.board.Slug)
	}
	var body any
	if change.body != nil {
		body = change.body
	}
	sent := time.Now()
	reply, err := api.Call(ctx, w.limit(change), change.method, pluginPath+change.path+"?"+query.Encode(), body)
	complaint := reply.Complaint()
	noRoute := reply.Status == http.StatusMethodNotAllowed || reply.Status == http.StatusUnauthorized || reply.Status/100 == 3 ||
		reply.Status == http.StatusNotFound && (complaint == "Plugin not found" || complaint == "Not Found" || strings.HasPrefix(complaint, "No such API endpoint"))
	w.dashboard.setTrusted(err == nil && !noRoute, sent)
	done = Done{RouteREST, reply.Body}
	switch {
	case err != nil:
		return done, problem.Is(err, problem.OutcomeUnknown), err
	case noRoute:
		return done, false, problem.New(problem.NotConfigured, "The dashboard answered %d: %s", reply.Status, complaint)
	case reply.Status/100 == 4:
		return done, true, refused(complaint)
	case !reply.OK() || !reply.Body.IsObject():
		return done, true, unknown("The dashboard answered", complaint)
	case reply.Body.Get("ok").Type == gjson.False:
		return done, true, refused(cmp.Or(reply.Body.Get("reason").Str, "no such link"))
	}
	return done, true, nil
}

func (w *Writer) runCLI(ctx context.Context, change write) (Done, error) {
	args := []string{"kanban"}
	if change.board != nil {
		args = append(args, "--board="+change.board.Slug)
	}
	if args = append(append(args, strings.Fields(change.verb)...), change.flags...); len(change.operands) > 0 {
		args = append(args, "--")
	}
	for _, operand := range change.operands {
		// Hermes looks for --profile and others even after --. It trims the space.
		if strings.HasPrefix(operand, "-") {
			operand = " " + operand
		}
		args = append(args, operand)
	}
	output, err := w.CLI.Run(ctx, w.limit(change), "", args...)
	done := Done{RouteCLI, output.JSON()}
	switch {
	case err != nil:
		return done, err
	case done.Answer.Get("ok").Type == gjson.False:
		return done, refused(done.Answer.Get("reason").Str)
	case output.Status == 0 && change.succeeded(output, done.Answer):
		return done, nil
	case strings.Contains(output.Stderr, "Traceback (most recent call last)"), strings.TrimSpace(output.Stderr) == "":
		return done, unknown("`hermes kanban` said", output.Complaint())
	}
	return done, refused(strings.TrimPrefix(output.Complaint(), "kanban: "))
}

func (change write) succeeded(output hermeshome.Output, answer gjson.Result) bool {
	if change.success == "" {
		return answer.IsObject()
	}
	for success := range strings.SplitSeq(change.success, "|") {
		if strings.Contains("\n"+output.Stdout, "\n"+success) {
			return true
		}
	}
	return false
}

func refused(reason string) error {
	return problem.New(CodeRefused, "Hermes refused: %s", reason).WithHint("Nothing was changed. Check the task's status and the arguments.")
}

func unknown(source, said string) error {
	return problem.New(problem.OutcomeUnknown, "%s: %q", source, said).WithHint("The change may have been made. Read the board before you try again.")
}
