package server

import (
	"io"
	"maps"
	"net/http"
	"sync"
	"time"
)

// keptAlive is an event stream that gets a comment whenever it has been silent.
// Clients and proxies give up on a reply whose first byte takes a minute.
type keptAlive struct {
	// header is apart from the real one, which the timer may send first.
	header http.Header

	mu             sync.Mutex
	out            http.ResponseWriter
	started, ended bool
	timer          *time.Timer
}

func withKeepAlive(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		k := &keptAlive{header: http.Header{}, out: w}
		k.mu.Lock()
		k.timer = time.AfterFunc(progressInterval, k.comment)
		k.mu.Unlock()
		next.ServeHTTP(k, r)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.ended = true
		k.timer.Stop()
	})
}

func (k *keptAlive) Header() http.Header { return k.header }

func (k *keptAlive) WriteHeader(status int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.started {
		k.started = true
		maps.Copy(k.out.Header(), k.header)
		k.out.WriteHeader(status)
	}
}

// Write relies on the SDK writing each event whole.
func (k *keptAlive) Write(event []byte) (int, error) {
	k.WriteHeader(http.StatusOK)
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.out.Write(event)
}

func (k *keptAlive) Flush() {
	k.WriteHeader(http.StatusOK)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.flush()
}

func (k *keptAlive) flush() { _ = http.NewResponseController(k.out).Flush() } // a client that left cancels the call

func (k *keptAlive) comment() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ended {
		return
	}
	if !k.started {
		k.started = true
		k.out.Header().Set("Content-Type", "text/event-stream")
	}
	_, _ = io.WriteString(k.out, ": waiting\n\n")
	k.flush()
	k.timer.Reset(progressInterval)
}
