package events

import (
	"log/slog"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/hermes-mcp/hermes-mcp/internal/hermeshome"
)

// NotifyIsSafe is false where fsnotify uses kqueue or event ports. Those open
// every file of a watched folder, and closing one would drop our SQLite locks.
const NotifyIsSafe = runtime.GOOS == "linux" || runtime.GOOS == "windows"

// notifier turns the operating system's file events into wake-ups for one database.
type notifier struct {
	// path is the database itself, never a link to it.
	path   atomic.Pointer[string]
	logger *slog.Logger
	// changes holds at most one wake-up, so a burst of writes costs one look.
	changes chan struct{}

	// firstOpened is when someone, perhaps we, last opened the database with nobody else attached.
	firstOpened atomic.Pointer[time.Time]

	watcher *fsnotify.Watcher // nil if notifications are off
	done    sync.WaitGroup
	mu      sync.Mutex
	watched string
}

func newNotifier(path string, enabled bool, logger *slog.Logger) *notifier {
	n := &notifier{logger: logger, changes: make(chan struct{}, 1)}
	n.path.Store(&path)
	n.firstOpened.Store(&time.Time{})
	if !enabled || !NotifyIsSafe {
		return n
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		logger.Warn("no file notifications; polling alone", "cause", err)
		return n
	}
	n.watcher = watcher
	n.rewatch()
	n.done.Go(n.run)
	return n
}

// follow renews the watch, on the file that a link to the database names now.
func (n *notifier) follow(path string) {
	n.path.Store(&path)
	n.rewatch()
}

// rewatch watches the database's folder or, until that exists, its nearest ancestor.
func (n *notifier) rewatch() {
	if n.watcher == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	// A deeper folder may appear before a watch is in place, so the search is repeated under it.
	for found := ""; ; found = n.watched {
		nearest := filepath.Dir(*n.path.Load())
		for n.watcher.Add(nearest) != nil && nearest != filepath.Dir(nearest) {
			nearest = filepath.Dir(nearest)
		}
		if n.watched != "" && n.watched != nearest {
			_ = n.watcher.Remove(n.watched) // it may have gone with its folder
		}
		if n.watched = nearest; nearest == found {
			return
		}
	}
}

func (n *notifier) run() {
	for {
		select {
		case event, open := <-n.watcher.Events:
			if !open {
				return
			}
			if !n.concernsUs(event) {
				continue
			}
		case err, open := <-n.watcher.Errors:
			if !open {
				return
			}
			n.logger.Debug("file notifications were lost", "cause", err)
		}
		select {
		case n.changes <- struct{}{}:
		default:
		}
	}
}

// concernsUs leaves out -shm, the creation of -wal and changes of mode, which
// our own reads cause.
func (n *notifier) concernsUs(event fsnotify.Event) bool {
	path := *n.path.Load()
	switch event.Name {
	case path:
		return event.Op != fsnotify.Chmod
	case path + "-wal":
		return event.Has(fsnotify.Write | fsnotify.Remove)
	case path + "-shm":
		if event.Has(fsnotify.Write) { // the first to attach resets it; the others only map it
			n.firstOpened.Store(new(time.Now()))
		}
		return false
	case path + "-journal":
		// Its creation gives us the length of the commit to open the store in.
		return event.Has(fsnotify.Create | fsnotify.Remove)
	}
	if _, below := hermeshome.Below(event.Name, path); below {
		n.rewatch() // a folder on the way to the database came or went
		return true
	}
	return false
}

func (n *notifier) close() {
	if n.watcher != nil {
		_ = n.watcher.Close()
		n.done.Wait()
	}
}
