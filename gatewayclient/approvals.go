package gatewayclient

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/hermes-mcp/hermes-mcp/gatewayclient/companion"
	"github.com/hermes-mcp/hermes-mcp/internal/beat"
	"github.com/hermes-mcp/hermes-mcp/internal/problem"
)

// The decisions, which are outcomes too, and the other outcomes.
const (
	AllowOnce   = "allow-once"
	AllowAlways = "allow-always"
	Deny        = "deny"

	OutcomeTimeout        = "timeout"
	OutcomeGatewayStopped = "gateway_stopped"
	OutcomeUnknown        = "unknown"
)

const (
	// redialTime is how often an absent companion is looked for.
	redialTime   = 400 * time.Millisecond
	keptOutcomes = 1024
)

var hermesChoices = map[string]string{AllowOnce: "once", AllowAlways: "always", Deny: "deny"}

func outcomeOf(choice string) string {
	if slices.Contains([]string{"once", "session", "always"}, choice) {
		return "allow-" + choice
	}
	return cmp.Or(choice, OutcomeUnknown)
}

func choices(permanent bool) []string {
	if permanent {
		return []string{AllowOnce, AllowAlways, Deny}
	}
	return []string{AllowOnce, Deny}
}

// Approval is a command that Hermes will not run without consent.
type Approval struct {
	ID string
	// SessionKey is the chat's, or the run's id if JobID is set.
	SessionKey, JobID    string
	Command, Description string
	Choices              []string
	// The times are Unix seconds; ExpiresAt is 0 if unknown.
	CreatedAt, ExpiresAt float64
	Note                 string
	// Outcome is set once it has ended.
	Outcome string

	owner string
	// queue answers it, if the companion does not.
	queue *runQueue
}

// Viewer says whose approvals someone may see and answer.
type Viewer struct {
	Caller      string
	Chats, Jobs bool
}

// Sees reports whether an approval is the viewer's business.
func (v Viewer) Sees(a Approval) bool {
	return a.JobID == "" && v.Chats || v.Jobs && a.owner == namespace(v.Caller)
}

// Approvals follows the approvals of chats, through the companion, and of our own jobs.
type Approvals struct {
	gateway Gateway
	// chatInView applies the chat scope.
	chatInView  func(ctx context.Context, sessionKey string) bool
	identifyRun func(ctx context.Context, runID string) (Job, error)
	// onChange is called in order, once when an approval opens and once when it ends.
	onChange func(Approval)

	start   sync.Once
	life    context.Context
	stop    context.CancelFunc
	stopped sync.WaitGroup

	// applying orders the companion's snapshots, and guards latest and streamed.
	applying sync.Mutex
	latest   companion.Snapshot
	// streamed holds the runs whose approvals come from their own streams.
	streamed *simplelru.LRU[string, bool]

	mu      sync.Mutex
	open    []Approval
	closed  *simplelru.LRU[string, Approval]
	changed chan struct{}
}

// NewApprovals returns a follower that does nothing until Start.
func NewApprovals(gateway Gateway, chatInView func(context.Context, string) bool, onChange func(Approval)) *Approvals {
	a := &Approvals{gateway: gateway, chatInView: chatInView, onChange: onChange, changed: make(chan struct{})}
	a.closed, _ = simplelru.NewLRU[string, Approval](keptOutcomes, nil) // the sizes are valid
	a.streamed, _ = simplelru.NewLRU[string, bool](keptOutcomes, nil)
	a.life, a.stop = context.WithCancel(context.Background())
	return a
}

// Start follows the companion in the background, through every restart of the gateway.
// It returns once the approvals that are open now have been announced.
func (a *Approvals) Start(ctx context.Context) {
	a.start.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, redialTime)
		defer cancel()
		_ = a.Sync(ctx) // the loop tries again
		a.stopped.Go(func() {
			for a.life.Err() == nil {
				link := a.gateway.link()
				if err := link.Watch(a.life, func(s companion.Snapshot) { a.apply(a.life, link, s) }); !errors.Is(err, companion.ErrAbsent) {
					_ = a.Sync(a.life) // to learn at once whether the gateway has gone
				} else {
					a.apply(a.life, link, companion.Snapshot{})
				}
				select {
				case <-a.life.Done():
				case <-time.After(beat.Until(redialTime)):
				}
			}
		})
	})
}

// Close stops following.
func (a *Approvals) Close() {
	a.stop()
	a.stopped.Wait()
}

// Sync takes in the companion's present state, or says why chat approvals cannot be seen.
func (a *Approvals) Sync(ctx context.Context) *problem.Error {
	link := a.gateway.link()
	snapshot, err := link.List(ctx)
	if err == nil || errors.Is(err, companion.ErrAbsent) {
		a.apply(ctx, link, snapshot)
	}
	if err != nil {
		return a.gateway.explain(err)
	}
	return nil
}

// apply takes in a snapshot; the zero one says that no companion is running.
func (a *Approvals) apply(ctx context.Context, link link, snapshot companion.Snapshot) {
	a.applying.Lock()
	defer a.applying.Unlock()
	if ctx.Err() != nil || snapshot.Boot == a.latest.Boot && snapshot.Version < a.latest.Version {
		return
	}
	a.latest = snapshot
	known := a.list(func(approval Approval) bool { return approval.queue == nil })
	for _, approval := range known {
		switch {
		case snapshot.Boot == "" || !strings.HasPrefix(approval.ID, snapshot.Boot):
			a.close(approval.ID, OutcomeGatewayStopped)
		case !slices.ContainsFunc(snapshot.Open, func(r companion.Request) bool { return r.ID == approval.ID }):
			a.close(approval.ID, outcomeOf(snapshot.Closed[approval.ID].Outcome))
		}
	}
	for _, request := range snapshot.Open {
		if slices.ContainsFunc(known, func(approval Approval) bool { return approval.ID == request.ID }) {
			continue
		}
		approval := Approval{
			ID: request.ID, SessionKey: request.SessionKey, Command: request.Command, Description: request.Description,
			Choices: choices(request.AllowPermanent), CreatedAt: request.CreatedAt, ExpiresAt: request.ExpiresAt,
		}
		if request.HidesCode {
			approval.Choices, approval.Note = []string{Deny}, "Redacting a secret also hid shell code, so this can only be denied."
		}
		if a.attribute(ctx, link, &approval) {
			a.add(approval)
		}
	}
}

// attribute finds an approval's job, if it has one, and reports whether it concerns this server.
func (a *Approvals) attribute(ctx context.Context, link link, approval *Approval) bool {
	key := approval.SessionKey
	if !runID.MatchString(key) {
		return (link.profile == "" || strings.HasPrefix(key, "agent:"+link.profile+":")) && a.chatInView(ctx, key)
	}
	if a.identifyRun == nil || a.streamed.Contains(key) {
		return false
	}
	job, _ := a.identifyRun(ctx, key) // after a failure, the next snapshot asks again
	approval.JobID, approval.owner = job.ID, job.owner
	return job.ID != ""
}

// addFromRun opens an approval that a run reported, unless the companion sees that run's.
func (a *Approvals) addFromRun(ctx context.Context, approval Approval) bool {
	_ = a.Sync(ctx) // an absent companion sees nothing
	a.applying.Lock()
	defer a.applying.Unlock()
	seen := slices.ContainsFunc(a.latest.Open, func(r companion.Request) bool { return r.SessionKey == approval.SessionKey })
	for _, ended := range a.latest.Closed {
		seen = seen || ended.SessionKey == approval.SessionKey
	}
	if seen && !a.streamed.Contains(approval.SessionKey) {
		return false
	}
	a.streamed.Add(approval.SessionKey, true)
	return a.add(approval)
}

func (a *Approvals) add(approval Approval) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed.Contains(approval.ID) {
		return false
	}
	a.open = append(a.open, approval)
	a.announce(approval)
	return true
}

func (a *Approvals) close(id, outcome string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.open, func(approval Approval) bool { return approval.ID == id }); i >= 0 {
		ended := Approval{ID: id, SessionKey: a.open[i].SessionKey, JobID: a.open[i].JobID, Outcome: outcome, owner: a.open[i].owner}
		a.open = slices.Delete(a.open, i, i+1)
		a.closed.Add(id, ended)
		a.announce(ended)
	}
}

func (a *Approvals) announce(approval Approval) {
	a.onChange(approval)
	close(a.changed)
	a.changed = make(chan struct{})
}

func (a *Approvals) list(keep func(Approval) bool) []Approval {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.open), func(approval Approval) bool { return !keep(approval) })
}

// ofRun also returns a channel that is closed at the next change.
func (a *Approvals) ofRun(id string) ([]Approval, <-chan struct{}) {
	a.mu.Lock()
	changed := a.changed
	a.mu.Unlock()
	return a.list(func(approval Approval) bool { return approval.SessionKey == id }), changed
}

// Open returns the viewer's open approvals, oldest first, and why those of chats cannot be seen, if so.
func (a *Approvals) Open(ctx context.Context, viewer Viewer) ([]Approval, *problem.Error) {
	blind := a.Sync(ctx)
	return a.list(viewer.Sees), blind
}
