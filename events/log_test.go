package events

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const other Type = "other"

var bothTypes = []Type{Message, other}

// world is a store that outlives its logs, and a record of all that happened.
type world struct {
	log      *Log
	store    []Stored
	head     int64
	happened []string
}

func (w *world) restart() {
	w.log = NewLog(4, func(_ context.Context, after, last int64) (Stretch, error) {
		stretch := Stretch{End: min(after+3, last)}
		for _, event := range w.store {
			if event.Position > after && event.Position <= stretch.End {
				stretch.Events = append(stretch.Events, event)
			}
		}
		return stretch, nil
	})
	w.log.Begin(w.head)
}

func (w *world) record(t Type) Event {
	w.happened = append(w.happened, fmt.Sprint(t, len(w.happened)))
	return Event{Type: t, Detail: w.happened[len(w.happened)-1]}
}

func (w *world) write(skippedRows int64) Stretch {
	w.head += skippedRows + 1
	w.store = append(w.store, Stored{w.head, w.record(Message)})
	return Stretch{Events: w.store[len(w.store)-1:], End: w.head}
}

func only(t Type, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, string(t)) })
}

// Whatever is appended, evicted or restarted, a reader gets each message once
// and in order, and each other event at most once, with a gap for any it lacks.
func TestReaderAgainstAModel(t *testing.T) {
	for seed := range uint64(300) {
		random, w := rand.New(rand.NewPCG(seed, 0)), &world{head: int64(seed)}
		w.restart()
		cursor, sameRun, gapped := w.log.Now(), true, false
		var got []string
		read := func() bool {
			page, err := w.log.Read(t.Context(), Query{After: cursor, Types: bothTypes, Limit: 1 + random.IntN(4)})
			Must(t, err)
			if keep := random.IntN(4); keep > 0 && keep < len(page.Events) { // as when a result is cut
				page.Events, page.Next, page.HasMore = page.Events[:keep], page.Events[keep-1].Cursor, true
			}
			for _, event := range page.Events {
				got = append(got, fmt.Sprint(event.Detail))
			}
			if page.Next >= 1<<53 || sameRun && page.Next < cursor || page.Gap != nil && slices.Contains(page.Gap.Types, Message) {
				t.Fatalf("seed %d: after cursor %d: %+v", seed, cursor, page)
			}
			cursor, sameRun, gapped = page.Next, true, gapped || page.Gap != nil
			return page.HasMore
		}
		for range 60 {
			switch step := random.IntN(20); {
			case step < 8:
				w.log.Advance(w.write(random.Int64N(3)))
			case step < 12:
				w.log.Append(w.record(other))
			case step == 12:
				w.write(0)
				w.restart()
				sameRun = false
			default:
				read()
			}
		}
		for more := true; more; {
			more = read()
		}
		Equal(t, fmt.Sprint("seed ", seed, " messages"), only(Message, got), only(Message, w.happened))
		if !gapped {
			Equal(t, fmt.Sprint("seed ", seed, " without a gap"), got, w.happened)
		}
		inOrder := slices.DeleteFunc(only(other, w.happened), func(name string) bool { return !slices.Contains(got, name) })
		Equal(t, fmt.Sprint("seed ", seed, " others"), only(other, got), inOrder)
	}
}

func TestOldCursorHidesNothingOfThisRun(t *testing.T) {
	w := &world{}
	w.restart()
	w.log.Append(w.record(other))
	w.log.Append(w.record(other))
	old := w.log.Now()
	w.restart()
	w.log.Append(w.record(other))
	page, err := w.log.Read(t.Context(), Query{After: old, Types: bothTypes, Limit: 5})
	Must(t, err)
	Equal(t, "event", page.Events[0].Detail, any("other2"))
	Equal(t, "gap", page.Gap.Types, []Type{other})
}

func TestWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{head: 7}
		w.restart()
		wait := func(after int64, types ...Type) (Page, time.Duration) {
			started := time.Now()
			page, err := w.log.Wait(t.Context(), Query{After: after, Types: types, Limit: 1}, time.Minute)
			Must(t, err)
			return page, time.Since(started)
		}
		time.AfterFunc(time.Second, func() {
			w.log.Append(w.record(other))
			time.Sleep(time.Second)
			w.log.Advance(w.write(0))
		})
		page, took := wait(0, Message)
		Equal(t, "wakes for its own type", fmt.Sprint(page.Events[0].Detail, " ", took), "message1 2s")

		idle, took := wait(page.Next, bothTypes...)
		Equal(t, "times out in place", fmt.Sprint(idle.Next, took), fmt.Sprint(page.Next, time.Minute))

		ahead, took := wait(page.Next+5<<countBits, Message)
		Equal(t, "an unreachable cursor ends at once", fmt.Sprint(ahead.Interrupted(), took), "true 0s")
	})
}
