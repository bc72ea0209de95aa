package gatewayclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	// MaxRuns is how many jobs run at once: more would starve the gateway's own threads.
	MaxRuns = 4
	// keptJobs is how many ended jobs are remembered, with their answers.
	keptJobs = 100
	callTime = 15 * time.Second
	stopTime = 10 * time.Second
)

// The statuses that this package gives or acts on. Others pass through.
const (
	StatusRunning   = "running"
	StatusApproval  = "waiting_for_approval"
	StatusCancelled = "cancelled"
	// StatusLost is a run that the gateway no longer knows.
	StatusLost = "lost"
)

// Job is the state of one prompt.
type Job struct {
	ID string
	// Session is the caller's name for the conversation.
	Session, Status, Response, Error string
	// Approvals are what the job is waiting for.
	Approvals []Approval
	owner     string
}

// Ended reports whether the status is final.
func (j Job) Ended() bool {
	return slices.Contains([]string{"completed", "failed", "interrupted", StatusCancelled, StatusLost}, j.Status)
}

// BelongsTo reports whether caller started the job.
func (j Job) BelongsTo(caller string) bool { return j.owner == namespace(caller) }

// Agent runs prompts on Hermes's API server.
type Agent struct {
	Settings  Settings
	approvals *Approvals
	onEnd     func(Job)

	life       context.Context
	stop       context.CancelFunc
	supervised sync.WaitGroup

	mu   sync.Mutex
	runs []*run
}

// NewAgent returns an Agent that calls onEnd once for each job that ends.
func NewAgent(settings Settings, approvals *Approvals, onEnd func(Job)) *Agent {
	a := &Agent{Settings: settings, approvals: approvals, onEnd: onEnd}
	a.life, a.stop = context.WithCancel(context.Background())
	approvals.identifyRun = a.identify
	return a
}

// Close stops following the jobs, which go on in the gateway.
func (a *Agent) Close() {
	a.stop()
	a.supervised.Wait()
}

// Ask starts a job and waits until it ends or needs an approval, or wait has passed.
func (a *Agent) Ask(ctx context.Context, caller, prompt, session, profile string, wait time.Duration) (Job, error) {
	deadline := time.Now().Add(wait)
	server, err := a.Settings.endpoint(ctx, profile)
	if err != nil {
		return Job{}, err
	}
	r := a.newRun(server, Job{Session: cmp.Or(session, strings.ToLower(rand.Text()[:12])), Status: StatusRunning, owner: namespace(caller)})
	if err := a.reserve(r); err != nil {
		return Job{}, err
	}
	id, err := r.start(ctx, sessionID(caller, r.job.Session), prompt, session != "")
	a.mu.Lock()
	if err != nil {
		a.runs = slices.DeleteFunc(a.runs, func(other *run) bool { return other == r })
	} else {
		r.identify(id)
		a.supervised.Go(func() { r.supervise(a.life, true) })
	}
	a.mu.Unlock()
	if err != nil {
		return Job{}, err
	}
	return r.await(ctx, deadline, true), nil
}

// reserve admits a run. Two on one session would interleave their turns.
func (a *Agent) reserve(r *run) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	active := 0
	for _, other := range a.runs {
		job := other.state()
		if job.Ended() {
			continue
		}
		if job.owner == r.job.owner && job.Session == r.job.Session && other.server.URL == r.server.URL {
			return problem.New(problem.Busy, "This session is still working on job %s", job.ID).
				WithHint("Wait for it with hermes_check, stop it with hermes_cancel, or use another session_id.")
		}
		if other.server.URL == r.server.URL {
			active++
		}
	}
	if active >= MaxRuns {
		return problem.New(problem.Busy, "%d jobs are running already", active).WithHint("Wait for a job event, or cancel one.")
	}
	a.keep(r)
	return nil
}

// keep needs the lock.
func (a *Agent) keep(r *run) {
	if i := slices.IndexFunc(a.runs, func(old *run) bool { return old.state().Ended() }); i >= 0 && len(a.runs) >= keptJobs {
		a.runs = slices.Delete(a.runs, i, i+1)
	}
	a.runs = append(a.runs, r)
}

func (r *run) start(ctx context.Context, session, prompt string, mayExist bool) (id string, err error) {
	request := map[string]any{"input": prompt, "session_id": session}
	if mayExist {
		stored, err := r.server.call(ctx, callTime, http.MethodGet, "/api/sessions/"+session+"/messages", nil)
		if err != nil {
			return "", err
		}
		if !stored.OK() && stored.Body.Get("error.code").Str != "session_not_found" {
			return "", refusal(stored)
		}
		if history := historyOf(stored.Body.Get("data")); len(history) > 0 {
			// After a rotation the transcript goes on under another id.
			request["conversation_history"], request["session_id"] = history, cmp.Or(stored.Body.Get("session_id").Str, session)
		}
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	// A run that started must be followed, even if its caller has left.
	reply, err := r.server.call(context.WithoutCancel(ctx), callTime, http.MethodPost, "/v1/runs", request)
	if id = reply.Body.Get("run_id").Str; err == nil && (!reply.OK() || !runID.MatchString(id)) {
		err = refusal(reply)
	}
	return id, err
}

var runID = regexp.MustCompile(`^run_[\w-]+$`)

// Check returns a job's state, after waiting as Ask does.
func (a *Agent) Check(ctx context.Context, caller, id string, wait time.Duration) (Job, error) {
	deadline := time.Now().Add(wait)
	r, err := a.find(ctx, caller, id)
	if err != nil {
		return Job{}, err
	}
	return r.await(ctx, deadline, true), nil
}

// Cancel stops a job and waits for it to end. A job that has ended keeps its status.
func (a *Agent) Cancel(ctx context.Context, caller, id string) (Job, error) {
	r, err := a.find(ctx, caller, id)
	if err != nil {
		return Job{}, err
	}
	return r.cancel(ctx)
}

// Reset cancels each of the caller's running jobs, and returns them.
func (a *Agent) Reset(ctx context.Context, caller string) ([]Job, error) {
	a.mu.Lock()
	running := slices.DeleteFunc(slices.Clone(a.runs), func(r *run) bool {
		job := r.state()
		return job.Ended() || job.ID == "" || !job.BelongsTo(caller)
	})
	a.mu.Unlock()
	jobs, failures := make([]Job, len(running)), make([]error, len(running))
	var stopping sync.WaitGroup
	for i, r := range running {
		stopping.Go(func() { jobs[i], failures[i] = r.cancel(ctx) })
	}
	stopping.Wait()
	return jobs, errors.Join(failures...)
}

func (a *Agent) known(match func(*run) bool) *run {
	if i := slices.IndexFunc(a.runs, match); i >= 0 {
		return a.runs[i]
	}
	return nil
}

// find returns one of the caller's runs, taking it over if an earlier server started it.
func (a *Agent) find(ctx context.Context, caller, id string) (*run, error) {
	// A multiplexing gateway answers for a run under any of its profiles.
	byID := func(r *run) bool { return r.id != "" && r.id == id[strings.LastIndexByte(id, ':')+1:] }
	a.mu.Lock()
	r := a.known(byID)
	a.mu.Unlock()
	if r == nil {
		found, status, err := a.fetch(ctx, id)
		if err != nil {
			return nil, err
		}
		a.mu.Lock()
		if r = a.known(byID); r == nil && found != nil && found.job.BelongsTo(caller) {
			if r = found; !r.job.Ended() {
				a.supervised.Go(func() { r.supervise(a.life, false) })
			}
			a.keep(r)
			defer r.absorb(ctx, status)
		}
		a.mu.Unlock()
	}
	if r == nil || !r.state().BelongsTo(caller) {
		return nil, problem.New(problem.NotFound, "Job not found: %.100s", id).
			WithHint("Pass a job_id from hermes_ask. Hermes forgets a job an hour after it ends, and when the gateway restarts.")
	}
	return r, nil
}

// fetch asks the gateway about a job. The run is nil unless some hermes-mcp started it.
func (a *Agent) fetch(ctx context.Context, id string) (*run, gjson.Result, error) {
	split := strings.LastIndexByte(id, ':')
	if !runID.MatchString(id[split+1:]) {
		return nil, gjson.Result{}, nil
	}
	server, err := a.Settings.endpoint(ctx, id[:max(split, 0)])
	if err != nil {
		return nil, gjson.Result{}, err
	}
	reply, err := server.call(ctx, callTime, http.MethodGet, "/v1/runs/"+id[split+1:], nil)
	if err == nil && !reply.OK() && reply.Status != http.StatusNotFound {
		err = refusal(reply)
	}
	owner, session, ours := splitSessionID(reply.Body.Get("session_id").Str)
	if err != nil || !ours {
		return nil, gjson.Result{}, err
	}
	r := a.newRun(server, Job{Session: session, owner: owner})
	r.identify(id[split+1:])
	r.job.update(reply.Body)
	return r, reply.Body, nil
}

// identify returns the job behind a run's approval; the zero Job if it is another client's.
func (a *Agent) identify(ctx context.Context, id string) (Job, error) {
	a.mu.Lock()
	r := a.known(func(r *run) bool { return r.id == id })
	a.mu.Unlock()
	var err error
	if r == nil {
		r, _, err = a.fetch(ctx, id)
	}
	if r == nil {
		return Job{}, err
	}
	return r.state(), nil
}
