package sessionstore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/hermes-mcp/hermes-mcp/internal/hermestest"
)

var restingTimes atomic.Int64

// putToRest leaves the store as it is a while after the last write.
func putToRest(t *testing.T, p *play) {
	past := time.Now().Add(time.Duration(restingTimes.Add(1))*time.Millisecond - time.Hour)
	for _, path := range []string{p.store.db.Path(), p.store.db.Path() + "-wal"} {
		if err := os.Chtimes(path, past, past); err != nil {
			t.Error(err)
		}
	}
	p.store.Refresh(t.Context())
}

func needStandby(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads without locks need OFD locks")
	}
}

// A store at rest is read without locks. Whenever a write comes, the answer is that of one snapshot.
func TestAWriteDuringAReadOfAStoreAtRest(t *testing.T) {
	needStandby(t)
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
				Must(t, r.begin())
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
		historyOf(t, p.store, p.chat.Key)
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
	WriteFile(t, p.store.db.Path()+"-journal", "")
	putToRest(t, p)
	Equal(t, "history", historyOf(t, p.store, p.chat.Key), p.said)
}

// A writer that is killed in its fsync leaves a whole commit in the log, which the -shm file never names.
func TestACommitThatWasNeverPublishedIsNotRead(t *testing.T) {
	needStandby(t)
	p := newPlay(t, Current)
	p.act("> first")
	index, err := os.OpenFile(p.store.db.Path()+"-shm", os.O_RDWR, 0)
	Must(t, err)
	defer index.Close()
	header := make([]byte, 96)
	_, err = index.ReadAt(header, 0)
	Must(t, err)
	p.chat.Say("user", "lost")
	_, err = index.WriteAt(header, 0)
	Must(t, err)
	putToRest(t, p)
	Equal(t, "history", historyOf(t, p.store, p.chat.Key), []string{"first"})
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
		random := rand.New(rand.NewPCG(1, 1))
		for i := range 150 {
			p.home.Exec(fmt.Sprintf("CREATE TABLE t%d (a); DROP TABLE IF EXISTS t%d; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)", i+10, i))
			putToRest(t, p)
			time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond)
		}
	})
	for !done.Load() {
		Equal(t, "history", historyOf(t, p.store, p.chat.Key), p.said)
	}
}
