package sessionstore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

// putToRest leaves the store as it is a while after Hermes has stopped.
func putToRest(t *testing.T, p *play) {
	p.store.Close()
	p.home.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
	past := time.Now().Add(-time.Hour)
	Must(t, os.Chtimes(p.store.db.Path(), past, past))
}

// A store at rest is read without locks. Whenever a write comes, the answer is that of one snapshot.
func TestAWriteDuringAReadOfAStoreAtRest(t *testing.T) {
	for name, write := range map[string]func(*play){
		"none":         func(*play) {},
		"commit":       func(p *play) { p.act("> second") },
		"checkpointed": func(p *play) { p.act("> second"); p.home.Exec("PRAGMA wal_checkpoint(TRUNCATE)") },
		"moved pages": func(p *play) {
			p.act("> second")
			p.home.Exec("VACUUM")
			p.home.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlay(t, Current)
			p.follow()
			p.act("> first")
			putToRest(t, p)
			var page Page
			runs := 0
			Must(t, p.store.readConversation(t.Context(), p.chat.Key, func(r *reader, conv *conversation) error {
				if runs++; runs == 1 {
					write(p) // a locked read would hold up the checkpoints
				}
				_, err := r.fillPage(&page, conv, PageQuery{Limit: 9, TextLimit: 9})
				return err
			}))
			Equal(t, "page", textsOf(page.Messages), p.said)
			Equal(t, "runs", runs, len(p.said))
			p.listen(true)
			Equal(t, "events", p.heard, p.said)
		})
	}
}

func TestAStoreAtRestIsNotReadFromMemoryOnceItWakes(t *testing.T) {
	p := newPlay(t, Current)
	p.follow()
	for _, line := range []string{"> first", "< second", "undo", "> third"} {
		putToRest(t, p)
		historyOf(t, p.store, p.chat.Key) // its connection lingers
		p.act(line)
		Equal(t, "after "+line, historyOf(t, p.store, p.chat.Key), historyOf(t, open(t, p.home), p.chat.Key))
	}
}

func TestRefreshSparesTheNextListButNeverOutlivesAWrite(t *testing.T) {
	p := newPlay(t, Current)
	lastSaid := func() string {
		list, err := p.store.Conversations(t.Context(), ListQuery{Limit: 5})
		Must(t, err)
		return list.Conversations[0].Last.Text
	}
	p.act("> first")
	lastSaid()
	p.act("< second")
	putToRest(t, p)
	p.store.Refresh(t.Context())
	p.store.Close()
	snapshot := p.store.state.version
	Equal(t, "after the refresh", lastSaid(), "second")
	Equal(t, "the store was not opened", p.store.state.version == snapshot, true)
	p.act("> third")
	Equal(t, "after a write", lastSaid(), "third")
}

func TestAJournalBesideAStoreAtRestIsLeftToSQLite(t *testing.T) {
	p := newPlay(t, Current)
	p.act("> first")
	putToRest(t, p)
	WriteFile(t, p.store.db.Path()+"-journal", "")
	Equal(t, "history", historyOf(t, p.store, p.chat.Key), p.said)
}

// Wherever a checkpoint falls, a sound store is read whole and is not called damaged.
func TestCheckpointsUnderReadsWithoutLocks(t *testing.T) {
	p := newPlay(t, Current)
	p.act("> first")
	var done atomic.Bool
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		defer done.Store(true)
		random, past := rand.New(rand.NewPCG(1, 1)), time.Now().Add(-time.Hour)
		for i := range 150 {
			p.home.Exec(fmt.Sprintf("CREATE TABLE t%d (a); DROP TABLE IF EXISTS t%d; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)", i+10, i))
			past = past.Add(time.Second)
			_ = os.Chtimes(p.store.db.Path(), past, past) // otherwise the reads take locks
			time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond)
		}
	})
	for !done.Load() {
		Equal(t, "history", historyOf(t, p.store, p.chat.Key), p.said)
		p.store.Close()
	}
}
