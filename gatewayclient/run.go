package gatewayclient

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tmaxmax/go-sse"

	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

const (
	// How often a run's status is read, without and with its stream.
	pollTime, streamedPollTime = 500 * time.Millisecond, 5 * time.Second
	maxEventBytes              = 16 << 20
)

// run follows one job in the gateway.
type run struct {
	agent  *Agent
	server endpoint
	// id is the gateway's; it is set once, under the Agent's lock.
	id    string
	ended chan struct{}
	queue runQueue

	mu  sync.Mutex
	job Job
}

func (a *Agent) newRun(server endpoint, job Job) *run {
	r := &run{agent: a, server: server, job: job, ended: make(chan struct{})}
	r.queue.run = r
	return r
}

// identify puts the profile in the job's id, so that any later server can find it.
func (r *run) identify(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.id, r.job.ID = id, strings.TrimPrefix(r.server.profile+":"+id, ":")
}

func (r *run) state() Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.job
}

func (j *Job) update(status gjson.Result) {
	j.Status, j.Response, j.Error = cmp.Or(status.Get("status").Str, j.Status), status.Get("output").Str, status.Get("error").String()
	// The gateway keeps saying so after the approval has ended.
	if j.Status == StatusApproval || j.Status == "queued" {
		j.Status = StatusRunning
	}
}

// supervise reads the status, which is the truth, until the run ends. The
// stream only says when to look, and can be opened once.
func (r *run) supervise(ctx context.Context, openStream bool) {
	ctx, cancel := context.WithCancel(ctx)
	var streaming sync.WaitGroup
	defer streaming.Wait()
	defer cancel()
	var streamEnded chan struct{}
	pause := pollTime
	if openStream {
		streamEnded, pause = make(chan struct{}), streamedPollTime
		r.queue.setStreaming(true)
		streaming.Go(func() {
			defer close(streamEnded)
			r.readStream(ctx)
		})
	}
	for !r.state().Ended() {
		select {
		case <-ctx.Done():
			return
		case <-r.ended:
			return
		case <-streamEnded:
			streamEnded, pause = nil, pollTime
			r.refresh(ctx)
			r.queue.setStreaming(false)
		case <-time.After(pause):
			r.refresh(ctx)
		}
	}
}

func (r *run) readStream(ctx context.Context) {
	response, err := r.server.Open(ctx, http.MethodGet, "/v1/runs/"+r.id+"/events", nil)
	if err != nil {
		return
	}
	defer response.Body.Close()
	for event, err := range sse.Read(response.Body, &sse.ReadConfig{MaxEventSize: maxEventBytes}) {
		if err != nil {
			return
		}
		r.queue.observe(ctx, gjson.Parse(event.Data))
	}
}

func (r *run) refresh(ctx context.Context) {
	reply, err := r.server.call(ctx, callTime, http.MethodGet, "/v1/runs/"+r.id, nil)
	switch {
	case ctx.Err() != nil:
	case reply.OK():
		r.absorb(ctx, reply.Body)
	case reply.Status == http.StatusNotFound, problem.Is(err, problem.Unreachable) && r.server.approvalTimeout != 0:
		// Only for a local gateway does a refused connection prove that it stopped.
		r.absorb(ctx, gjson.Parse(`{"status":"`+StatusLost+`","error":"The gateway stopped during this job, which may have done part of its work."}`))
	}
}

func (r *run) absorb(ctx context.Context, status gjson.Result) {
	r.mu.Lock()
	if r.job.Ended() {
		r.mu.Unlock()
		return
	}
	r.job.update(status)
	job := r.job
	r.mu.Unlock()
	r.queue.reconcile(ctx, job, status)
	if job.Ended() {
		r.agent.onEnd(job)
		close(r.ended)
	}
}

// await returns the job once it has ended or, if forApproval, needs an approval; at the latest at deadline.
func (r *run) await(ctx context.Context, deadline time.Time, forApproval bool) Job {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		job := r.state()
		if job.Ended() {
			return job
		}
		var changed <-chan struct{}
		if job.Approvals, changed = r.agent.approvals.ofRun(r.id); len(job.Approvals) > 0 && job.Status == StatusRunning {
			job.Status = StatusApproval
		}
		if forApproval && job.Status == StatusApproval || ctx.Err() != nil {
			return job
		}
		select {
		case <-changed:
		case <-r.ended:
		case <-ctx.Done():
		}
	}
}

func (r *run) cancel(ctx context.Context) (Job, error) {
	if !r.state().Ended() {
		reply, err := r.server.call(ctx, callTime, http.MethodPost, "/v1/runs/"+r.id+"/stop", nil)
		if err == nil && !reply.OK() && reply.Status != http.StatusNotFound { // which means that it has ended
			err = refusal(reply)
		}
		if r.refresh(ctx); err != nil && !r.state().Ended() {
			return r.state(), err
		}
	}
	return r.await(ctx, time.Now().Add(stopTime), false), nil
}
